"""Files in other formats, converted to Markdown in a child process."""
