"""The method's parameters. `PAPER` holds the values of Bridge et al.; the defaults are what the bundled model uses."""

from dataclasses import dataclass

WINDOW_PX = 30  # frames are scaled until the feature window has this radius
POOLING = 3  # the basis is smooth, so channels are averaged over blocks of this size before it is applied
REACH = WINDOW_PX // POOLING  # the window's radius in cells, which are pooled pixels


@dataclass(frozen=True)
class FeatureParameters:
    representations: tuple[str, ...] = ("intensity", "gradient", "motion")
    rings: int = 4  # J
    max_order: int = 3  # K
    harmonics: int = 2  # M
    window: float = 1.25  # in heart radii
    couple_across: bool = True  # also couple features of different representations

    @property
    def radius_px(self) -> float:
        """The heart's radius in a scaled frame."""
        return WINDOW_PX / self.window


@dataclass(frozen=True)
class ForestParameters:
    trees: int = 24
    max_depth: int = 14
    min_node_size: int = 30
    min_class_gain: float = 0.01  # nats
    min_phase_gain: float = 0.01
    feature_share: float = 0.1
    sample_share: float = 0.5
    samples_per_view: int | None = None  # all of them
    mining: bool = True  # favour background near the heart, and background that fools the first third of the trees


@dataclass(frozen=True)
class TrainingParameters:
    features: FeatureParameters = FeatureParameters()
    forests: ForestParameters = ForestParameters()
    memory_gb: float = 4.0  # for the samples: when they would need more, each case gives fewer frames
    frames: int | None = None  # the most labelled frames to draw in all, in place of what the memory holds
    find_scan_area: bool = True  # or learn from the whole of each frame
    varied: bool = True  # change each sample's shape, size and lighting at random
    pose_network: bool = True  # which `smooth` and the search for the heart's size need


PAPER = TrainingParameters(
    FeatureParameters(("gradient", "motion"), rings=3, window=1.0, couple_across=False),
    ForestParameters(8, 10, 50, min_class_gain=0.05, feature_share=0.25, samples_per_view=5000, mining=False),
    varied=False,
    pose_network=False,
)


@dataclass(frozen=True)
class FilterParameters:
    """Noise levels and switching probabilities are for one frame at `NOMINAL_FPS`, and are scaled to other rates."""

    particles: int = 1000
    hidden_fraction: float = 0.3  # q_h
    reappearance: float = 0.4  # p_{h -> v}
    hidden_weight: float = 0.4  # low, since the finder also says when there is no heart
    same_view: float = 0.85
    position_noise: float = 0.045  # radii
    orientation_noise: float = 0.05  # rad
    phase_noise: float = 0.12  # rad
    rate_noise: float = 0.2  # rad/s
    rate_limits_bpm: tuple[float, float] = (100, 200)
    sharpness: float = 2.5  # the power of the view forest's probability in a weight
    orientation_weight: float = 0.5  # its say in the position: anything that stays still keeps a steady orientation
    scouts: float = 0.03  # the share of particles that move to a promising place on each frame
    renewal: float = 0.012  # the share of particles that draw a variable afresh on each frame


NOMINAL_FPS = 30.0
