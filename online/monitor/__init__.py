"""How well the serving models predict live sessions and purchases."""
