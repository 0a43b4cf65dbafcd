"""What the pages for people share: their frame, their cookies, and who is at the browser."""
