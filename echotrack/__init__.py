"""Fetal heart tracking in 2D ultrasound and aortic hinge tracking in 4D TEE."""
