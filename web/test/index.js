// The page's logic that needs no browser. `npm test` bundles these, and runs them in Node.

import "./calls.js";
import "./draft.js";
import "./imports.js";
import "./joining.js";
import "./keys.js";
import "./line-ends.js";
import "./plan.js";
