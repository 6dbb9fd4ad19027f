"""Paired runs that pin a slowdown on a build: confirming a night's, and `sweep bisect`."""
