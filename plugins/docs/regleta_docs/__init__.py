"""A folder of Markdown pages, to read and to search."""
