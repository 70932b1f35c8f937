"""A tree of labelled arrays, laid out in an HDF5 file as netCDF-4 prescribes.

A result has thousands of small variables. xarray's engines spend milliseconds on each, and its netCDF4 engine more as
the file grows, so h5py writes and reads them here. Both engines open these files, and their files open here.
"""

import itertools
import math
import zlib
from collections.abc import Hashable, Iterator
from typing import Any

import h5py
import numpy as np
import xarray as xr
from h5py import h5a, h5d, h5ds, h5o, h5r, h5s

from biasvar._schema import Array

LEVEL = 1  # of zlib's compression


def deflated(values: Array) -> bytes:
    """Return numbers compressed as by HDF5's standard filters, shuffle and then deflate.

    Shuffling puts the values' first bytes together, then their second bytes, and so on. That turns the similar
    exponents of simulated numbers into runs, and the other bytes are noise. So zlib is asked to look for runs only,
    which is twice as fast as its quickest full search and compresses them as well.
    """
    by_value = np.ascontiguousarray(values).reshape(-1, 1).view(np.uint8)
    compressor = zlib.compressobj(LEVEL, strategy=zlib.Z_RLE)
    return compressor.compress(by_value.T.tobytes()) + compressor.flush()


def inflated(content: bytes, itemsize: int) -> bytes:
    """Return the bytes of values of this size, back in their order. Damaged content raises ValueError."""
    try:
        return np.frombuffer(zlib.decompress(content), np.uint8).reshape(itemsize, -1).T.tobytes()
    except zlib.error as error:
        raise ValueError(error) from None


# In netCDF-4 a dimension is an HDF5 "scale". One that has no coordinate carries this name, followed by its size.
_BARE_DIMENSION = b"This is a netCDF dimension but not a netCDF variable."
_BOOKKEEPING = {
    b"CLASS",
    b"DIMENSION_LIST",
    b"NAME",
    b"REFERENCE_LIST",
    b"_NCProperties",
    b"_Netcdf4Coordinates",
    b"_Netcdf4Dimid",
}

# A compressed array has an index of a few kilobytes, and is read a chunk at a time.
COMPRESSED_FROM_BYTES, CHUNK_BYTES = 8_000, 2_000_000

# The dimension along each axis of each array.
_Dimensions = dict[tuple[h5d.DatasetID, int], str]


def write_tree(tree: xr.DataTree, file: h5py.File) -> None:
    """Write the whole tree into an empty file."""
    _write_group(tree, file, {}, itertools.count())


def _write_group(
    tree: xr.DataTree, group: h5py.Group, inherited: dict[Hashable, h5d.DatasetID], ids: Iterator[int]
) -> None:
    """Write a node and its children. A dimension is defined once, with an id that is unique in the file."""
    data, scales = tree.to_dataset(inherit=False), dict(inherited)
    _write_attributes(group, data.attrs)
    if coordinates := [str(name) for name in data.coords if name not in data.dims]:
        group.attrs["coordinates"] = " ".join(coordinates)
    stored = {name: _write_array(group, str(name), each) for name, each in data.variables.items()}
    for dim, size in data.sizes.items():
        if dim in stored:
            scale, label = stored[dim], str(dim).encode()
        elif dim not in inherited:
            scale = group.create_dataset(dim, shape=(size,), dtype="f4", track_order=True)
            label = b"%s%10d" % (_BARE_DIMENSION, size)
        else:
            continue
        h5ds.set_scale(scale.id, label)
        scale.attrs["_Netcdf4Dimid"] = np.int32(next(ids))
        scales[dim] = scale.id
    for name, variable in data.variables.items():
        if name not in data.dims:
            for axis, dim in enumerate(variable.dims):
                h5ds.attach_scale(stored[name].id, scales[dim], axis)
    for name, child in tree.children.items():
        _write_group(child, group.create_group(name, track_order=True), scales, ids)


def _write_array(group: h5py.Group, name: str, variable: xr.Variable) -> h5py.Dataset:
    """Write one variable with its attributes, compressed if it is large."""
    values, attrs = variable.values, variable.attrs
    if values.dtype.kind == "b":  # netCDF has no such type, and this is how xarray marks one
        values, attrs = values.astype(np.int8), attrs | {"dtype": "bool"}
    elif values.dtype.kind in "OU":
        texts = [_storable(text) for text in values.ravel().tolist()]
        values = np.array(texts, h5py.string_dtype()).reshape(values.shape)
    if name in variable.dims:
        # A scale lists its users in an attribute, which can pass 64 kB only if the order is tracked.
        dataset = group.create_dataset(name, data=values, track_order=True)
    elif values.dtype.kind == "O" or values.nbytes < COMPRESSED_FROM_BYTES:
        dataset = group.create_dataset(name, data=values)
    else:
        dataset = _compressed(group, name, values)
    _write_attributes(dataset, attrs)
    return dataset


def _write_attributes(member: h5py.HLObject, attrs: dict[Any, Any]) -> None:
    for name, value in attrs.items():
        member.attrs[name] = _storable(value) if isinstance(value, str) else value


def _storable(text: str) -> str:
    """Return the text with escapes for what HDF5 refuses: NUL, and undecoded bytes, as in a failed fit's message."""
    return text.replace("\0", r"\x00").encode(errors="backslashreplace").decode()


def _compressed(group: h5py.Group, name: str, values: Array) -> h5py.Dataset:
    """Write an array with the filters that every netCDF-4 reader has. To hand over ready chunks is quicker."""
    rows = math.ceil(len(values) / math.ceil(values.nbytes / CHUNK_BYTES))
    chunk = (rows, *values.shape[1:])
    dataset = group.create_dataset(
        name,
        values.shape,
        values.dtype,
        chunks=chunk,
        shuffle=True,
        compression="gzip",
        compression_opts=LEVEL,
    )
    for first in range(0, len(values), rows):
        part = values[first : first + rows]
        if len(part) < rows:  # HDF5 stores the last chunk whole too
            part = np.concatenate([part, np.zeros_like(values[: rows - len(part)])])
        dataset.id.write_direct_chunk((first, *(0 for _ in chunk[1:])), deflated(part))
    return dataset


def read_tree(file: h5py.File) -> xr.DataTree:
    """Read the whole tree from a file."""
    # In h5py 3.11 the file itself lists its groups by name, and only its root group in the order of writing.
    return xr.DataTree.from_dict(dict(_read_groups(file["/"], {})))


def _read_groups(group: h5py.Group, inherited: _Dimensions) -> Iterator[tuple[str, xr.Dataset]]:
    """Yield the path and the dataset of a group, and of each group below it."""
    members = {name.decode(): h5o.open(group.id, name) for name in group.id}
    arrays = {name: each for name, each in members.items() if isinstance(each, h5d.DatasetID)}
    dimensions = dict(inherited)
    for name, scale in [(name, each) for name, each in arrays.items() if h5ds.is_scale(each)]:
        users = h5py.Dataset(scale).attrs.get("REFERENCE_LIST", ())
        dimensions |= {(h5r.dereference(user, scale), axis): name for user, axis in users}
        dimensions[scale, 0] = name
        if h5ds.get_scale_name(scale).startswith(_BARE_DIMENSION):
            del arrays[name]
    attrs = attributes_of(group)
    coordinates, variables = set(attrs.pop("coordinates", "").split()), {}
    for name, array in arrays.items():
        variables[name] = _read_variable(name, array, dimensions)
        coordinates.update(variables[name].attrs.pop("coordinates", "").split())
    coords = {name: variables.pop(name) for name in arrays if name in coordinates}
    yield group.name, xr.Dataset(variables, coords, attrs)
    for member in members.values():
        if isinstance(member, h5py.h5g.GroupID):
            yield from _read_groups(h5py.Group(member), dimensions)


def _read_variable(name: str, array: h5d.DatasetID, dimensions: _Dimensions) -> xr.Variable:
    """Read one array, with the names of its dimensions and its attributes."""
    values = np.empty(array.shape, array.dtype)
    array.read(h5s.ALL, h5s.ALL, values)
    if values.dtype.kind == "O":
        values = np.array([text.decode() for text in values.flat], dtype=str).reshape(values.shape)
    variable = xr.Variable([dimensions[array, axis] for axis in range(values.ndim)], values)
    attribute_names: set[bytes] = set()
    h5a.iterate(array, attribute_names.add)
    if attribute_names <= _BOOKKEEPING:
        return variable
    variable.attrs = attributes_of(h5py.Dataset(array))
    return xr.conventions.decode_cf_variable(name, variable).load()


def attributes_of(member: h5py.HLObject) -> dict[str, Any]:
    """Return the attributes of a group or an array, without those that netCDF keeps for itself."""
    attrs = member.attrs
    return {name: _attribute(attrs[name]) for name in attrs if name.encode() not in _BOOKKEEPING}


def _attribute(value: Any) -> Any:
    """Return an attribute as a plain value. Other writers store a number as an array of one, and text as bytes."""
    if isinstance(value, h5py.Empty):
        return ""
    if isinstance(value, np.ndarray) and value.shape == (1,):
        value = value[0]
    return value.decode() if isinstance(value, bytes) else value
