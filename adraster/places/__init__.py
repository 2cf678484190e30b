"""From scores to objects: outlines, ranks and descriptions."""
