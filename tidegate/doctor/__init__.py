"""The checks of `tidegate doctor`. None of them changes anything."""
