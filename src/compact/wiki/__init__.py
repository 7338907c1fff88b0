"""What sessions learned, as markdown pages. The pages are the truth; the index and the brief are derived from them."""
