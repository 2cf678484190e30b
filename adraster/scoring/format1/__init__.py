"""What format 1 models need: their migration, and the stages that only they have."""
