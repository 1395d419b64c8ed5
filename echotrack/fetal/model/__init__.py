"""What training learns: features, forests, the pose network and the dynamics."""
