"""Builds the playground's static site from the installed package, and serves it."""

from harmony.site.build import ensure_site, find_site
from harmony.site.tools import SiteError

__all__ = ["SiteError", "ensure_site", "find_site"]
