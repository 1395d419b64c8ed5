"""The default method, which sees the whole clip and its anchors."""
