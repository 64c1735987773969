// The only script in the sandbox's frame. It starts the worker, which takes on the frame's opaque
// origin and its policy, and hands it the page's port. It never listens to the worker.
addEventListener(
  "message",
  ({ data, ports }) => {
    const worker = new Worker(URL.createObjectURL(new Blob([data], { type: "text/javascript" })));
    worker.postMessage(null, [...ports]);
  },
  { once: true },
);
