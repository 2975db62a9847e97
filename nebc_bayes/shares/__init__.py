"""How the labels were picked, and the class offsets that follow."""
