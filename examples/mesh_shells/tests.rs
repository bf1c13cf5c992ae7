use std::{env, f64::consts::PI, fs};

use itertools::iproduct;
use tempfile::TempDir;
use voxfeed::{Image, analysis::isosurface, io::MeshWriter};

use super::*;

fn device_name() -> String {
    env::var("VOXFEED_TEST_DEVICE").unwrap_or("cpu".into())
}

/// The text of an OBJ file.
fn sphere(centre: [f32; 3], radius: f32) -> String {
    let depth = |(z, y, x): (i8, i8, i8)| {
        let offset = glam::Vec3::from([z, y, x].map(f32::from)) - glam::Vec3::from(centre);
        radius - offset.length()
    };
    let depths: Vec<f32> = iproduct!(0..32, 0..32, 0..96).map(depth).collect();
    let image = Image::upload(&device_name().parse().unwrap(), &[1, 1, 32, 32, 96], &depths);
    let folder = TempDir::new().unwrap();
    let mut writer = MeshWriter::create(folder.path().join("sphere.obj")).unwrap();
    isosurface(&image.unwrap(), 0.0).unwrap().write(&mut writer).unwrap();
    writer.finish().unwrap();
    fs::read_to_string(folder.path().join("sphere.obj")).unwrap()
}

fn run(files: &[String], flags: &str) -> Result<Vec<usize>> {
    let folder = TempDir::new()?;
    let mut line = vec!["mesh_shells".into(), format!("--device={}", device_name())];
    line.extend(flags.split_whitespace().map(String::from));
    for (number, text) in files.iter().enumerate() {
        let path = folder.path().join(format!("{number}.obj"));
        fs::write(&path, text)?;
        line.push(path.display().to_string());
    }
    shell_sizes(&Arguments::try_parse_from(line)?)
}

#[test]
fn separate_spheres_give_two_shells_each() {
    let spheres = [15.0, 47.3, 79.6].map(|x| sphere([15.0, 16.2, x], 10.0));
    for (count, connectivity) in [(1, 6), (2, 18), (3, 26)] {
        let flags = format!("--hollow --connectivity {connectivity}");
        assert_eq!(run(&spheres[..count], &flags).unwrap().len(), 2 * count);
    }
    assert_eq!(run(&spheres, "").unwrap().len(), 3);
}

#[test]
fn an_overlapping_pair_gives_two() {
    let pair = [20.0, 33.0].map(|x| sphere([15.0, 16.0, x], 11.0));
    assert_eq!(run(&pair, "--hollow").unwrap().len(), 2);
}

#[test]
fn shells_have_the_volumes_that_the_options_ask_for() {
    let sizes =
        run(&[sphere([15.2, 15.7, 16.4], 12.0)], "--hollow --voxel-size 0.5 --band-width 5");
    let (ball, gap) = (|radius: f64| 4.0 / 3.0 * PI * radius.powi(3), 0.75f64.sqrt());
    let expected = [ball(29.0) - ball(24.0 + gap), ball(24.0 - gap) - ball(19.0)];
    let sizes = sizes.unwrap();
    assert_eq!(sizes.len(), 2);
    for (size, expected) in sizes.into_iter().zip(expected) {
        assert!((size as f64 / expected - 1.0).abs() < 0.02, "{size} is not {expected}");
    }
}

#[test]
fn a_box_on_the_voxel_centres_and_an_open_square_are_exact() {
    let corners = iproduct!([-5, 5], [-5, 5], [-5, 5]).map(|(x, y, z)| format!("v {x} {y} {z}\n"));
    let square = corners.collect::<String>() + "f 1 2 4 3\n";
    let cube = square.clone() + "f 5 7 8 6\nf 1 5 6 2\nf 3 4 8 7\nf 1 3 7 5\nf 2 6 8 4\n";
    let flags = "--hollow --band-width 1.2";
    assert_eq!(run(&[cube], &format!("{flags} --connectivity 18")).unwrap(), [6 * 121, 729 - 343]);
    assert_eq!(run(&[square], flags).unwrap(), [11, 11, 121, 121, 11, 11]);
}

#[test]
fn a_bad_file_is_named() {
    for (text, cause) in
        [("v 0 0 0\n", "no face"), ("v 0 0 nan\nf 1 1 1\n", "not within"), ("f 1 2 3\n", "bounds")]
    {
        let error = format!("{:#}", run(&[text.into()], "").unwrap_err());
        assert!(error.contains("0.obj") && error.contains(cause), "{error}");
    }
}
