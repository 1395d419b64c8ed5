"""The paper's two methods, which see one frame at a time: `frame` and `filter`."""
