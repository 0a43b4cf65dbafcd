"""From rows of text, as an HR system or a spreadsheet wrote them, to stored employees."""
