"""One job on many dates. A task follows its chunk through all of them."""
