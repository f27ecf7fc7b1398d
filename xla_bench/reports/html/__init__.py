"""Pages. Tables and text are written here; charts are drawn in the browser, from data in the page."""
