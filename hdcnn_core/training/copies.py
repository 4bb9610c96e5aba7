"""The fixed versions of an image whose frozen features can be cached."""

from dataclasses import dataclass, replace

from hdcnn_core.training.schedule import Augmentation


@dataclass(frozen=True)
class Copy:
    """An image's centre crop, the mirror image of that, or a random augmentation that its pixels seed."""

    number: int = 0
    """0 is the centre crop, 1 its mirror image, and any other is augmented."""
    flip: bool = False
    augmentation: Augmentation = Augmentation()  # noqa: RUF009  # it is frozen


CENTRE, MIRRORED = Copy(0), Copy(1)


def training_copies(count: int, flip: bool, augmentation: Augmentation) -> list[Copy]:
    """Return the copies to train on. A smaller count's are the first of a larger one's."""
    per_image = replace(augmentation, alternate=False, mixup=0)
    mirrored = [MIRRORED] * (flip and per_image == Augmentation())  # an augmented copy is worth more
    augmented = (Copy(number, flip, per_image) for number in range(2, 2 + count))
    return [CENTRE, *mirrored, *augmented][:count]


def scoring_copies(views: object) -> list[Copy]:
    """Return the copies that make up these test-time views, or none if they cannot be cached."""
    return {1: [CENTRE], 2: [CENTRE, MIRRORED]}.get(views, [])  # type: ignore[call-overload,no-any-return]
