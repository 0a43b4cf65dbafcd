"""What the kernel can do without. Each feature is one folder, and is imported only when it is in use."""
