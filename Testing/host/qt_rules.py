"""The `qt` module: real Qt widgets from PySide6, held to the rules of Slicer's PythonQt.

Under PythonQt a Qt property is an attribute (`label.text`, never `label.text()`), constructors take no keywords, and a
stock widget takes no new attributes. Code that breaks one of these rules fails here as it would on the desktop.
"""

import types

from PySide6 import QtCore, QtGui, QtUiTools, QtWidgets

# Methods that PySide calls itself, or that are static, and happen to share a property's name.
NOT_ATTRIBUTES = {"sizeHint", "minimumSizeHint", "singleShot"}


def build():
    qt = types.ModuleType("qt")
    for source in (QtCore, QtGui, QtWidgets, QtUiTools):
        vars(qt).update({name: getattr(source, name) for name in dir(source) if name.startswith("Q")})
    held = (QtWidgets.QWidget, QtWidgets.QLayout, QtCore.QTimer, QtGui.QShortcut)
    stock = {cls for cls in vars(qt).values() if isinstance(cls, type) and issubclass(cls, held)}
    for cls in stock:
        _hold_to_rules(cls, stock)
    QtWidgets.QWidget.name = property(lambda widget: widget.property("objectName"))
    return qt


def _hold_to_rules(cls, stock):
    meta = cls.staticMetaObject
    for name in {meta.property(index).name() for index in range(meta.propertyCount())} - NOT_ATTRIBUTES:
        setattr(cls, name, _attribute(name))
    construct = cls.__init__

    def positional_only(self, *arguments, **keywords):
        if keywords:
            raise ValueError("PythonQt's constructors take no keywords")
        construct(self, *arguments)

    def set_known_only(self, name, value):
        # QUiLoader hangs each child on its parent.
        if type(self) in stock and not hasattr(type(self), name) and not isinstance(value, QtCore.QObject):
            raise AttributeError(f"PythonQt refuses the new attribute {name} on {type(self).__name__}")
        QtCore.QObject.__setattr__(self, name, value)

    cls.__init__, cls.__setattr__ = positional_only, set_known_only


def _attribute(name):
    def write(self, value):
        if not self.setProperty(name, value):
            raise AttributeError(f"the property {name} does not take {value!r}")

    return property(lambda self: self.property(name), write)
