"""The one place that puts the kernel, the admin's parts and the features together."""
