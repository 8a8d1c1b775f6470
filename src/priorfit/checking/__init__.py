"""How well a regression would predict rows that it has not seen, and whether a nearby model would do better."""
