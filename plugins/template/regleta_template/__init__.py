"""The model plugin: copy it to start your own."""
