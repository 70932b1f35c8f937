"""Text, numbers and mathematics, as they are written for LaTeX, Markdown, HTML and the terminal."""
