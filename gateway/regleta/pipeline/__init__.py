"""The one chain of steps between every transport and every mount."""
