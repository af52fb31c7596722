"""Which pictures in a folder belong to which split and class.

A class is a folder that holds pictures itself, and the classes lie side by side. A folder above them is either the
only one there, or is named for a split. Anything else is ambiguous, and is refused.
"""

from functools import partial
from pathlib import Path, PurePath

from mnistnn.core.data_choice import Labelling
from mnistnn.core.errors import MnistnnError, listing, warn
from mnistnn.data.file_kinds import Listing
from mnistnn.data.intake import Reader
from mnistnn.data.names import split_of
from mnistnn.data.picture_labels import find_labels, pattern_advice
from mnistnn.data.picture_sets import LabelledPicture, read_pictures
from mnistnn.images.picture import is_picture

type Names = list[PurePath]  # of pictures, within the source

_NOTES = ".txt", ".md", ".csv", ".tsv", ".json", ".xml", ".npz"  # what stands beside pictures, and is not missed


class _Folder:
    """The pictures at any depth in one folder of the source."""

    def __init__(self, path: PurePath, pictures: Names) -> None:
        self.path = path
        self.pictures = pictures
        self.own: Names = []  # those that lie in no subfolder
        depth = len(path.parts)
        below: dict[str, Names] = {}
        for name in pictures:
            if len(name.parts) == depth + 1:
                self.own.append(name)
            else:
                below.setdefault(name.parts[depth], []).append(name)
        self.subfolders = [_Folder(path / name, inside) for name, inside in below.items()]

    def __str__(self) -> str:
        return self.path.as_posix()

    @property
    def split(self) -> str | None:
        return split_of(self.path.name)

    def unwrapped(self) -> _Folder:
        """Past folders that only hold one other, as zips have them."""
        only = self.subfolders[0] if len(self.subfolders) == 1 else None
        return only.unwrapped() if only and only.subfolders and not only.split and not self.own else self


def without_pictures(files: Listing) -> Listing:
    return {name: file for name, file in files.items() if not is_picture(Path(name.name))}


def picture_readers(source: Path, files: Listing, labelling: Labelling) -> dict[str, Reader]:
    """For "train" and "test", as far as they are there. Empty if there are no pictures."""
    others = without_pictures(files)
    top = _Folder(PurePath(), [name for name in files if name not in others]).unwrapped()
    if not top.pictures:
        return {}
    given = find_labels(labelling, top.pictures) if labelling else None
    readers = {}
    for split, folder in _splits(source, top, are_labelled=given is not None).items():
        labels = _from_folders(source, folder, others) if given is None else _among(source, folder, given)
        if labels:
            pictures = [LabelledPicture(name, files[name], label) for name, label in labels.items()]
            readers[split] = Reader(partial(read_pictures, source, pictures), [files[name] for name in labels])
        elif readers:
            warn(f"{source}: left out {folder}, whose pictures have no labels, so there is no test split.")
        else:
            raise _unlabelled(source, folder, others)
    return readers


def _splits(source: Path, top: _Folder, are_labelled: bool) -> dict[str, _Folder]:
    named: dict[str, list[_Folder]] = {}
    for folder in top.subfolders:
        if folder.split:
            named.setdefault(folder.split, []).append(folder)
    if not named or (not are_labelled and _are_classes(source, top, named)):
        return {"train": top}

    kinds = {"train": "train", "test": "test" if "test" in named else "validation"}
    chosen = {split: _only(source, named[kind]) for split, kind in kinds.items() if kind in named}
    left_out = [folder for folder in top.subfolders if folder not in chosen.values()]
    if left_out or top.own:
        warn(f"{source}: only the train and test folders are used, not {listing([*left_out, *top.own], 5)}.")
    return chosen


def _are_classes(source: Path, top: _Folder, named: dict[str, list[_Folder]]) -> bool:
    """A folder named `train` is a class if it holds its pictures itself, and no other split stands beside it."""
    if len(named) > 1:
        return False
    (folders,) = named.values()
    others = [folder for folder in top.subfolders if folder not in folders]
    if all(folder.own for folder in folders):
        return bool(others)
    if any(folder.subfolders for folder in others):
        raise _ambiguous(source, top)
    return False


def _only(source: Path, folders: list[_Folder]) -> _Folder:
    if len(folders) > 1:
        raise MnistnnError(
            f"{source} has several {folders[0].split} folders: {listing(folders)}. Give --data one of them."
        )
    return folders[0]


def _from_folders(source: Path, folder: _Folder, others: Listing) -> dict[PurePath, str]:
    """Each picture's class. Empty if the folder has no subfolders to tell it."""
    while len(folder.subfolders) == 1 and not folder.own and (folder.subfolders[0].subfolders or _repeats(folder)):
        folder = folder.subfolders[0]
    if any(not subfolder.own for subfolder in folder.subfolders):
        raise _ambiguous(source, folder)
    if folder.subfolders:
        _tell_what_is_left_out(source, folder, others)
    return {name: subfolder.path.name for subfolder in folder.subfolders for name in subfolder.pictures}


def _repeats(folder: _Folder) -> bool:
    """As in testSet/testSet, which unzipping leaves."""
    return bool(folder.split) and folder.subfolders[0].path.name == folder.path.name


def _among(source: Path, folder: _Folder, given: dict[PurePath, str]) -> dict[PurePath, str]:
    labels = {name: given[name] for name in folder.pictures if name in given}
    if labels and (unlabelled := [name for name in folder.pictures if name not in given]):
        warn(f"{source}: left out {len(unlabelled):,} pictures that have no label: {listing(unlabelled, 5)}.")
    return labels


def _tell_what_is_left_out(source: Path, folder: _Folder, others: Listing) -> None:
    if folder.own:
        warn(f"{source}: left out {listing(folder.own, 5)}, which no subfolder gives a class.")
    depth = len(folder.path.parts)
    classes = {subfolder.path.name for subfolder in folder.subfolders}
    within = [name for name in others if len(name.parts) > depth + 1 and name.is_relative_to(folder.path)]
    missed = [name for name in within if name.suffix not in _NOTES or name.parts[depth] not in classes]
    if missed:
        lost = sorted({name.parts[depth] for name in missed} - classes)
        warn(
            f"{source}: left out {len(missed):,} files that are not pictures of a kind that can be read: "
            f"{listing(missed, 5)}." + (f" So there is no class {listing(lost)}." if lost else "")
        )


def _ambiguous(source: Path, folder: _Folder) -> MnistnnError:
    nested = next(subfolder for subfolder in folder.subfolders if subfolder.subfolders)
    outer = listing((each.path.name for each in folder.subfolders), 5)
    inner = listing((each.path.name for each in nested.subfolders), 5)
    above = "[^/]+/" * len(folder.path.parts)
    alone = f"To read only {nested}, give --data {source / nested.path}. " if source.is_dir() else ""
    return MnistnnError(
        f"{source}: the classes could be the folders {outer}, or their subfolders, such as {inner} in {nested}. "
        f'{alone}For all the subfolders, add --label-pattern "([^/]+)/[^/]+$". '
        f'For the outer folders, add --label-pattern "^{above}([^/]+)/".'
    )


def _unlabelled(source: Path, folder: _Folder, others: Listing) -> MnistnnError:
    tables = [file for name, file in others.items() if name.suffix.lower() in (".csv", ".tsv")]
    tables.sort(key=lambda table: split_of(table.name) != "train")
    table = tables[0] if tables and source.is_dir() else "FILE.csv"
    return MnistnnError(
        f"{source}: pictures such as {folder.pictures[0].as_posix()} have no labels. Put each class's pictures in a "
        f"folder of its name. Or, if a table lists the files with their labels, add --labels {table}. "
        f"Or, if the label is a part of each name, add {pattern_advice(folder.pictures)}."
    )
