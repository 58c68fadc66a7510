"""The functions that `import streamvit` offers: they check a caller's arguments and pick a route."""
