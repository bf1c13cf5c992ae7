//! Whether the places of two volumes are in one world, and can be trusted to line them up.

use voxfeed_io::{ArrayInfo, PhotoPixels, Placement, World, unit_ratio};

use crate::{Error, Result, error::ensure};

/// The places of both volumes in one world and one unit, or `None` if they are to be lined up by index.
pub(super) fn shared(grid: &ArrayInfo, other: &ArrayInfo) -> Result<Option<[Placement; 2]>> {
    if let (Some(ours), Some(theirs)) = (&grid.crs, &other.crs) {
        ensure(ours == theirs, || {
            format!(
                "{} is in {theirs}, but {} is in {ours}; reproject one of them",
                other.location, grid.location
            )
        })?;
    }
    if grid.world == World::Photo || other.world == World::Photo {
        return among_shown_pixels(grid, other);
    }
    Ok(in_one_unit(grid, other))
}

/// A map shares a world only with another map, and a patient's scan only with another such scan.
fn in_one_unit(grid: &ArrayInfo, other: &ArrayInfo) -> Option<[Placement; 2]> {
    // Other tools take the sform of any NIfTI file for a patient's, and so give that world to what is drawn on it.
    let is_sform = |info: &ArrayInfo| info.format.starts_with("NIfTI");
    match (grid.world, other.world) {
        (World::Plain, World::Plain) | (World::Patient, World::Patient) => {}
        (World::Plain, World::Patient) if is_sform(grid) => {}
        (World::Patient, World::Plain) if is_sform(other) => {}
        _ => return None,
    }
    let [from, to] = [grid, other]
        .map(|info| info.unit.as_deref().or((grid.world != other.world).then_some("mm")));
    let ratio = from.zip(to).and_then(|(from, to)| unit_ratio(from, to));
    let ratio = match (grid.geotransform, other.geotransform) {
        (Some(_), Some(_)) => ratio.unwrap_or(1.0),
        // Unitless scales are often mere defaults, and so are not trusted across files.
        (None, None) => ratio?,
        _ => return None,
    };
    Some([grid.in_space?.scaled(ratio), other.in_space?])
}

/// For a pair in which a photo has an EXIF orientation, or a volume was made from such a photo.
fn among_shown_pixels(grid: &ArrayInfo, other: &ArrayInfo) -> Result<Option<[Placement; 2]>> {
    let turn = |info: &ArrayInfo| info.in_space.filter(|_| info.world == World::Photo);
    let places = [grid, other].map(|info| turn(info).unwrap_or(Placement::IDENTITY));
    // What voxfeed has made from a photo knows its place. A JPEG may have got its orientation by copying.
    if grid.world == other.world && [grid, other].iter().any(|info| info.format != "JPEG") {
        return Ok(Some(places));
    }
    let shown_shape = |info: &ArrayInfo, place: Placement| {
        let [_, _, height, width] = info.shape.map(|len| len as f64);
        let [_, rows, columns] =
            Placement::new(place.axes(), [0.0; 3]).position_of([0.0, height, width]);
        [rows, columns].map(|len| len.abs().round() as usize)
    };
    match other.follows.or(grid.follows) {
        Some(PhotoPixels::Stored) => Ok(None),
        Some(PhotoPixels::Shown) => {
            let (ours, theirs) = (shown_shape(grid, places[0]), shown_shape(other, places[1]));
            ensure(ours == theirs, || {
                format!(
                    "{}, shown as {theirs:?}, does not line up with {}, shown as {ours:?}",
                    other.location, grid.location
                )
            })?;
            Ok(Some(places))
        }
        None => Err(Error::Invalid(format!(
            "{} has an EXIF orientation, so say whether {} follows the stored or the shown pixels: \
             with --label-follows, or in Rust `Volume::following`",
            if grid.world == World::Photo { grid } else { other }.location,
            other.location
        ))),
    }
}

/// Whether a place is what nibabel, ITK or mrcfile write for an array that was given none: voxels of 1 at the origin.
pub(super) fn is_placeholder(info: &ArrayInfo) -> bool {
    let is_default = |place: Placement| {
        place.is_upright() && place.step.map(f64::abs) == [1.0; 3] && place.offset == [0.0; 3]
    };
    (info.world == World::Patient || info.format == "MRC") && info.in_space.is_some_and(is_default)
}
