"""Slicer's real engine from `slicer-core`: the scene, the modules' logics, and views that render and take a mouse."""

from pathlib import Path

import numpy as np
import slicer
import vtk
from vtk.util.numpy_support import vtk_to_numpy

LOGICS = {
    "Colors": "vtkSlicerColorLogic",
    "Units": "vtkSlicerUnitsLogic",
    "Volumes": "vtkSlicerVolumesLogic",
    "Markups": "vtkSlicerMarkupsLogic",
    "Sequences": "vtkSlicerSequencesLogic",
    "Tables": "vtkSlicerTablesLogic",
    "Plots": "vtkSlicerPlotsLogic",
    "VolumeRendering": "vtkSlicerVolumeRenderingLogic",
    "Cameras": "vtkSlicerCamerasModuleLogic",
    "SubjectHierarchy": "vtkSlicerSubjectHierarchyModuleLogic",
}
# The package ships no presets, and rendering 8-bit data crashes without one of this name.
PRESETS = """<MRML><VolumeProperty id="vtkMRMLVolumePropertyNode1" name="US-Fetal" interpolation="1" shade="1"
scalarOpacity="4 0 0 255 1" gradientOpacity="4 0 1 255 1" colorTransfer="8 0 0 0 0 255 1 1 1"/></MRML>"""
SLICES = ("Red", "Green", "Yellow")


def start(home: Path):
    """The scene and the application logic, with every module logic attached."""
    scene, application = slicer.vtkMRMLScene(), slicer.vtkSlicerApplicationLogic()
    (home / "share/ColorFiles").mkdir(parents=True)
    application.SetTemporaryPath(str(home))
    application.SetHomeDirectory(str(home))
    application.SetShareDirectory("share")
    application.SetMRMLScene(scene)
    application.SetSliceLogics(vtk.vtkCollection())
    application.SetViewLogics(vtk.vtkCollection())
    (home / ".slicer-cache").touch()
    cache, transfers = slicer.vtkCacheManager(), slicer.vtkDataIOManager()
    cache.SetRemoteCacheDirectory(str(home))
    transfers.SetCacheManager(cache)
    scene.SetCacheManager(cache)
    scene.SetDataIOManager(transfers)
    scene.AddNode(slicer.vtkMRMLCrosshairNode())
    slicer.vtkMRMLSliceNode.AddDefaultSliceOrientationPresets(scene, True)
    (home / "presets.xml").write_text(PRESETS)
    logics = {name: getattr(slicer, class_name)() for name, class_name in LOGICS.items()}
    for name, logic in logics.items():
        if hasattr(logic, "SetModuleShareDirectory"):
            logic.SetModuleShareDirectory(str(home))
        logic.SetMRMLApplicationLogic(application)
        application.SetModuleLogic(name, logic)
        logic.SetMRMLScene(scene)
    # The layout logic makes the view nodes.
    logics["Layout"] = slicer.vtkMRMLLayoutLogic()
    logics["Layout"].SetMRMLScene(scene)
    return scene, application, logics


class View:
    """An off-screen view with Slicer's own displayable managers and interactor style."""

    def __init__(self, application, factory, managers, logic, style):
        self.renderer, self.window = vtk.vtkRenderer(), vtk.vtkRenderWindow()
        self.window.SetOffScreenRendering(True)
        self.window.SetMultiSamples(0)
        self.window.AddRenderer(self.renderer)
        self.interactor = vtk.vtkGenericRenderWindowInteractor()
        self.interactor.SetRenderWindow(self.window)
        self.interactor.SetInteractorStyle(vtk.vtkInteractorStyleUser())
        self.interactor.EnableRenderOff()
        self.interactor.Initialize()
        factory.SetMRMLApplicationLogic(application)
        for name in (f"vtkMRML{manager}DisplayableManager" for manager in managers):
            if not factory.IsDisplayableManagerRegistered(name):
                factory.RegisterDisplayableManager(name)
        self.managers = slicer.vtkMRMLDisplayableManagerGroup()
        self.managers.Initialize(factory, self.renderer)
        self.logic, self.style = logic, style
        logic.SetMRMLApplicationLogic(application)
        logic.SetMRMLScene(application.GetMRMLScene())

    def attach(self, node):
        self.node = node
        self.managers.SetMRMLDisplayableNode(node)
        self.style.SetDisplayableManagers(self.managers)
        self.style.SetInteractor(self.interactor)
        self.resize(480, 400)

    def resize(self, width, height):
        self.window.SetSize(width, height)
        self.interactor.UpdateSize(width, height)

    def picture(self):
        """What the view shows, as (rows, cols, 3) RGB."""
        self.window.Render()
        grab = vtk.vtkWindowToImageFilter()
        grab.SetInput(self.window)
        grab.ReadFrontBufferOff()
        grab.ShouldRerenderOff()
        grab.Update()
        width, height, _ = grab.GetOutput().GetDimensions()
        return vtk_to_numpy(grab.GetOutput().GetPointData().GetScalars()).reshape(height, width, 3)[::-1].copy()


class SliceView(View):
    def __init__(self, application, name):
        factory = slicer.vtkMRMLSliceViewDisplayableManagerFactory.GetInstance()
        logic, style = slicer.vtkMRMLSliceLogic(), slicer.vtkMRMLSliceViewInteractorStyle()
        super().__init__(application, factory, ["Crosshair", "ModelSlice", "Markups"], logic, style)
        node = application.GetMRMLScene().GetSingletonNode(name, "vtkMRMLSliceNode")
        logic.SetSliceNode(node)
        application.GetSliceLogics().AddItem(logic)
        self.renderer.GetActiveCamera().ParallelProjectionOn()
        self.mapper, self.actor = vtk.vtkImageMapper(), vtk.vtkActor2D()
        self.mapper.SetColorWindow(255)
        self.mapper.SetColorLevel(127.5)
        self.actor.SetMapper(self.mapper)
        self.actor.GetProperty().SetDisplayLocationToBackground()
        self.renderer.AddViewProp(self.actor)
        style.SetSliceLogic(logic)
        self.attach(node)

    def resize(self, width, height):
        super().resize(width, height)
        self.logic.ResizeSliceNode(width, height)

    def picture(self):
        self.mapper.SetInputConnection(self.logic.GetImageDataConnection())
        self.actor.SetVisibility(self.logic.GetImageDataConnection() is not None)
        return super().picture()

    def pixel(self, ras):
        """Where a world point falls in the view: x, y upwards, and slices off the plane."""
        return np.linalg.solve(slicer.util.arrayFromVTKMatrix(self.node.GetXYToRAS()), [*ras, 1])[:3]

    def mouse(self, event, ras):
        x, y, _ = self.pixel(ras)
        self.interactor.SetEventInformation(round(x), round(y))
        self.interactor.InvokeEvent(event)


class ThreeDView(View):
    def __init__(self, application):
        factory = slicer.vtkMRMLThreeDViewDisplayableManagerFactory.GetInstance()
        logic, style = slicer.vtkMRMLViewLogic(), slicer.vtkMRMLThreeDViewInteractorStyle()
        super().__init__(application, factory, ["Camera", "View", "Model", "VolumeRendering", "Markups"], logic, style)
        logic.SetName("1")
        node = logic.GetViewNode()
        application.GetViewLogics().AddItem(logic)
        # The desktop's view widget turns depth peeling on; without it no markup shows through tissue.
        self.renderer.SetUseDepthPeeling(True)
        self.renderer.SetUseDepthPeelingForVolumes(True)
        self.attach(node)
