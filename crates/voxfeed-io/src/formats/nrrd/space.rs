//! Which axes of a NRRD are spatial, and where they lie. What the header leaves open is as ITK takes it.

use std::array::from_fn;

use glam::DVec3;

use crate::{
    ArrayInfo, Result, World,
    array::{FROM_LPS, XyzPlace, axis_ratios},
    formats::dense::{AxisKind, TextHeader},
};

const DIRECTIONS: &str = "space directions";

pub(super) struct Space {
    /// What each axis holds, from the fastest on.
    pub kinds: Vec<AxisKind>,
    /// In RAS.
    place: XyzPlace,
    unit: String,
    world: World,
}

impl Space {
    pub fn of(header: &TextHeader, rank: usize) -> Result<Self> {
        let directions = directions(header, rank)?;
        let kinds = kinds(header, rank, directions.as_deref())?;
        let spatial = [AxisKind::X, AxisKind::Y, AxisKind::Z]
            .map(|wanted| kinds.iter().position(|&kind| kind == wanted));
        // For each spatial axis, the number that the header has for it, unless that is NaN.
        let along = |key: &str| -> Result<[Option<f64>; 3]> {
            let numbers = header.numbers::<f64>(key, rank)?;
            Ok(spatial.map(|axis| Some(numbers.as_ref()?[axis?]).filter(|it| !it.is_nan())))
        };

        let origin = header.text("space origin").map(|text| {
            vector(text.trim_matches(['(', ')']))
                .ok_or_else(|| header.invalid("space origin", "a vector"))
        });
        // Some writers give NaNs for an unknown origin.
        let origin = origin.transpose()?.filter(|it| !it.is_nan());

        let (place, units) = if let Some(directions) = &directions {
            let axes = spatial.map(|axis| axis.and_then(|it| directions[it]).unwrap_or_default());
            (
                XyzPlace { axes, origin: origin.unwrap_or_default() },
                [0, 1, 2].map(|dim| quoted(header, "space units", dim)),
            )
        } else {
            let (sides, mins) =
                (along("spacings")?.map(|it| it.unwrap_or(1.0)), along("axis mins")?);
            let centerings =
                header.text("centerings").or(header.text("centers")).unwrap_or_default();
            // An axis starts at the edge of its first cell, unless its samples are nodes.
            let is_node = |dim: usize| {
                spatial[dim].and_then(|it| centerings.split_whitespace().nth(it)) == Some("node")
            };
            let first = |dim: usize| {
                mins[dim].map_or(0.0, |min| min + if is_node(dim) { 0.0 } else { sides[dim] / 2.0 })
            };
            let place = XyzPlace {
                axes: from_fn(|dim| DVec3::AXES[dim] * sides[dim]),
                origin: origin.unwrap_or(from_fn(first).into()),
            };
            (place, spatial.map(|axis| quoted(header, "units", axis?)))
        };

        let unit = units[0].unwrap_or("mm");
        let ratios = axis_ratios(units, unit);
        Ok(Self {
            kinds,
            place: place.scaled(to_ras(header)? * DVec3::from(ratios)),
            unit: unit.into(),
            world: if directions.is_some() { World::Patient } else { World::Unoriented },
        })
    }

    pub fn give_to(&self, info: &mut ArrayInfo) {
        self.place.give_to(info, self.world, Some(&self.unit));
    }
}

/// The factors that turn the header's coordinates into RAS.
fn to_ras(header: &TextHeader) -> Result<DVec3> {
    let name = header.text("space").unwrap_or("lps").to_lowercase().replace(['-', ' ', '_'], "");
    match name.trim_end_matches("time") {
        "ras" | "rast" | "rightanteriorsuperior" => Ok(DVec3::ONE),
        "las" | "last" | "leftanteriorsuperior" => Ok(DVec3::new(-1.0, 1.0, 1.0)),
        "lps" | "lpst" | "leftposteriorsuperior" => Ok(FROM_LPS),
        "scannerxyz" | "3drighthanded" | "3dlefthanded" => Ok(FROM_LPS),
        _ => Err(header.invalid("space", "a space of NRRD")),
    }
}

/// Each axis's step in space, which is `none` for an axis that is not spatial.
fn directions(header: &TextHeader, rank: usize) -> Result<Option<Vec<Option<DVec3>>>> {
    let Some(text) = header.text(DIRECTIONS) else { return Ok(None) };
    let text = text.to_lowercase().replace("none", "(nan)");
    let vectors = text.split_terminator(')').map(|item| vector(item.trim().strip_prefix('(')?));
    let vectors = vectors.collect::<Option<Vec<_>>>().filter(|all| all.len() == rank);
    let vectors = vectors.ok_or_else(|| header.invalid(DIRECTIONS, &format!("{rank} vectors")))?;
    Ok(Some(vectors.into_iter().map(|it| Some(it).filter(|it| !it.is_nan())).collect()))
}

/// The first three of a vector's numbers. In a plane, the third is 0.
fn vector(text: &str) -> Option<DVec3> {
    let parts: Vec<f64> =
        text.split(',').map(|part| part.trim().parse().ok()).collect::<Option<_>>()?;
    Some(from_fn(|dim| parts.get(dim).copied().unwrap_or(0.0)).into())
}

fn kinds(
    header: &TextHeader,
    rank: usize,
    directions: Option<&[Option<DVec3>]>,
) -> Result<Vec<AxisKind>> {
    let stated = header.text("kinds").map_or_else(|| "none ".repeat(rank), str::to_lowercase);
    let stated = Vec::from_iter(stated.split_whitespace());
    if stated.len() != rank {
        return Err(header.invalid("kinds", &format!("{rank} words")));
    }
    let mut domain = AxisKind::in_order();
    let kind = |(axis, name): (usize, &str)| {
        let has_direction = directions.map(|all| all[axis].is_some());
        match (name, has_direction) {
            ("time", _) => AxisKind::Time,
            (_, Some(true)) | ("domain" | "space" | "none" | "???", None) => {
                domain.next().expect("the kinds never end")
            }
            ("list" | "domain" | "space" | "none" | "???", _) => AxisKind::Fourth,
            _ => AxisKind::Channels,
        }
    };
    Ok(stated.into_iter().enumerate().map(kind).collect())
}

/// String `number` of the quoted ones under `key`, unless it is empty.
fn quoted<'a>(header: &'a TextHeader, key: &str, number: usize) -> Option<&'a str> {
    header.text(key)?.split('"').nth(2 * number + 1).filter(|text| !text.is_empty())
}
