//! VC3D's JSON: one fiber, as a dense line through a few control points.

use anyhow::{Result, ensure};
use itertools::Itertools;
use serde::Deserialize;
use serde_json::Value;

use super::{Foreign, Tree, position};
use crate::fiber::{Course, Curve, Zyx};

#[derive(Deserialize)]
struct File {
    line_points: Vec<[f64; 3]>,
    control_points: Vec<ControlPoint>,
    hv_classification: Option<Tags>,
    /// The voxels of level 0 in one of the level that it was traced on.
    vc_open_data_source_coordinate_scale_factor: Option<f64>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "a control point is [x, y, z], or has that as its `position`")]
enum ControlPoint {
    Version1([f64; 3]),
    Later { position: [f64; 3] },
}

#[derive(Deserialize)]
struct Tags {
    manual_tag: Option<String>,
    automatic_tag: Option<String>,
}

/// Only the stretch between the outer control points was checked by a person, so only that is kept.
pub fn parse(text: &str) -> Result<Tree> {
    ensure!(
        serde_json::from_str::<Value>(text)?["type"] == "vc3d_fiber",
        Foreign(r#"its `type` is not "vc3d_fiber""#.into())
    );
    let file: File = serde_json::from_str(text)?;
    let factor = file.vc_open_data_source_coordinate_scale_factor.unwrap_or(1.0);
    ensure!(
        factor > 0.0,
        "its vc_open_data_source_coordinate_scale_factor is {factor}, not a positive number"
    );
    let position = |xyz: [f64; 3]| position(xyz.map(|coordinate| coordinate * factor));
    let line: Vec<Zyx> = file.line_points.into_iter().map(position).try_collect()?;
    let place =
        |(ControlPoint::Version1(xyz) | ControlPoint::Later { position: xyz })| position(xyz);
    let controls: Vec<Zyx> = file.control_points.into_iter().map(place).try_collect()?;

    let nodes = match Curve::new(line) {
        Some(line) => {
            let arcs = controls.iter().map(|&point| line.nearest(point, 0.0..line.length()));
            let outer = arcs.minmax().into_option();
            outer.into_iter().flat_map(|(start, end)| line.between(start, end)).dedup().collect()
        }
        None => controls,
    };
    let course = |tag: String| match tag.trim() {
        "H" | "h" => Some(Course::Horizontal),
        "V" | "v" => Some(Course::Vertical),
        _ => None,
    };
    let tags = file.hv_classification.into_iter().flat_map(|it| [it.manual_tag, it.automatic_tag]);
    Ok(Tree {
        edges: (1..nodes.len()).map(|node| [node - 1, node]).collect(),
        nodes,
        course: tags.flatten().find_map(course),
        ..Tree::default()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fiber(controls: &str, tags: &str) -> Result<Tree> {
        parse(&format!(
            r#"{{"type": "vc3d_fiber", "version": 3, "control_points": {controls},
                "line_points": [[0, 0, 1], [4, 0, 1], [8, 0, 1], [12, 0, 1]],
                "hv_classification": {tags}}}"#
        ))
    }

    #[test]
    fn the_stretch_between_the_outer_control_points_is_kept() {
        let first = fiber("[[10, 1, 1], [2, 0, 1], [5, 0, 1]]", "null").unwrap();
        assert!(first.nodes.iter().eq(&[2.0, 4.0, 8.0, 10.0].map(|x| Zyx::new(1.0, 0.0, x))));
        let later = r#"[{"position": [2, 0, 1], "id": 4}, {"position": [10, 0, 1]}]"#;
        assert_eq!(fiber(later, "{}").unwrap(), first);
        assert_eq!(fiber("[]", "null").unwrap(), Tree::default());
        assert!(fiber("[[1, 2]]", "null").unwrap_err().to_string().contains("a control point is"));
    }

    #[test]
    fn a_fiber_from_a_coarser_level_is_brought_to_level_0() {
        let factor =
            |factor| format!(r#"null, "vc_open_data_source_coordinate_scale_factor": {factor}"#);
        let nodes = fiber("[[2, 0, 1], [5, 0, 1]]", &factor(4)).unwrap().nodes;
        assert_eq!(nodes, [8.0, 16.0, 20.0].map(|x| Zyx::new(4.0, 0.0, x)));
        assert!(fiber("[]", &factor(0)).is_err());
    }

    #[test]
    fn a_manual_tag_wins_unless_it_is_empty() {
        let course = |manual| {
            let tags = format!(r#"{{"manual_tag": "{manual}", "automatic_tag": "V"}}"#);
            fiber("[]", &tags).unwrap().course
        };
        assert_eq!([course("H"), course("")], [Some(Course::Horizontal), Some(Course::Vertical)]);
    }
}
