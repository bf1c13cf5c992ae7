//! The trainer from end to end, on the device that `VOXFEED_TEST_DEVICE` names.

mod support;

use std::{
    env, fs,
    path::Path,
    process::{Child, Command, Stdio},
    thread,
    time::Duration,
};

use support::{Folder, PHANTOM};

impl Folder {
    /// The validation error over a straight line's.
    fn error_ratio(&self, run: &str) -> f64 {
        let number = |name| self.number(&format!("{run}/report.json"), name);
        assert!(number("/val_tips") >= 2000.0 && number("/steps_per_second") > 0.0);
        assert!((0.0..=1.0).contains(&number("/data_wait_fraction")));
        number("/val_error") / number("/straight_line_error")
    }

    /// Starts a run, and waits until it has replaced the checkpoint in `output`.
    fn start(&self, line: &str, output: &str) -> Child {
        let read = || fs::read(self.0.path().join(output).join("checkpoint.zip")).ok();
        let before = read();
        let mut child = self.command(line).stdout(Stdio::null()).spawn().unwrap();
        while read() == before {
            assert!(child.try_wait().unwrap().is_none(), "it ended early");
            thread::sleep(Duration::from_millis(5));
        }
        child
    }
}

fn signal(child: &Child, name: &str) {
    let kill = format!("kill -{name} {}", child.id());
    assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
}

#[test]
fn it_learns_the_phantom_and_then_traces_its_fibers() {
    let folder = Folder::with_phantom(96);
    folder.run(&format!("train {PHANTOM} --output run --steps 400 --seed 1"));
    assert!(folder.error_ratio("run") <= 0.7, "{}", folder.error_ratio("run"));
    assert!(folder.read("run/fibers.png").starts_with(b"\x89PNG"));
    assert_eq!(folder.text("run/metrics.csv").lines().count(), 401);
    assert!(folder.text("run/loss.svg").contains("<polyline"));

    folder.run(&format!("train {PHANTOM} --output untrained --steps 1 --seed 2"));
    let straight = |run| folder.number(&format!("{run}/report.json"), "/straight_line_error");
    assert_eq!(straight("untrained"), straight("run"));
    assert!(folder.error_ratio("untrained") > 0.9);

    folder.run("eval --checkpoint run --seeds 24");
    let length = |name| folder.number("run/eval.json", &format!("/{name}/mean_length"));
    assert!(length("network") > 2.0 * length("straight"), "{}", folder.text("run/eval.json"));

    // Started on some true fibers, traces run about as far as those do.
    folder.run("trace --checkpoint run --volume scroll.zarr --seeds fibers.nml --max-length 20 --output traced");
    let traces = folder.text("traced/traces.nml");
    let nodes = traces.matches("<node ").count() as f64 / traces.matches("<thing ").count() as f64;
    assert!((15.0..=21.0).contains(&nodes), "{nodes}");
    assert!(folder.read("traced/traces.png").starts_with(b"\x89PNG"));

    // A seed that is left out changes no other's name.
    let thing = |id, x| {
        format!("<thing id='{id}' name='n{id}'><node id='{id}' x='{x}' y='46' z='48'/></thing>")
    };
    let parameters = "<parameters><experiment name='s1'/><scale x='7.9' y='7.9' z='8' unit='micrometer'/></parameters>";
    fs::write(
        folder.0.path().join("seeds.nml"),
        format!("<things>{parameters}{}{}</things>", thing(4, -50), thing(9, 48)),
    )
    .unwrap();
    folder.run("trace --checkpoint run --volume scroll.zarr --seeds seeds.nml --max-length 5 --output named");
    let named = folder.text("named/traces.nml");
    for kept in
        [r#"<thing id="9" name="n9">"#, r#"<experiment name="s1""#, r#"z="8" unit="micrometer""#]
    {
        assert!(named.contains(kept), "{named}");
    }

    let trace = "trace --checkpoint run/checkpoint.zip --volume scroll.zarr --output point --point";
    folder.run(&format!("{trace} 48,46,48 --course vertical"));
    assert!(folder.text("point/traces.nml").contains(r#"x="48.000" y="46.000" z="48.000""#));
    folder.refuses(&format!("{trace} 48,-3,48"), "lies outside");
    folder.refuses(&format!("{trace} 48,48"), "three numbers");

    // Only fibers that training never saw are scored, and those that it saw are their neighbours.
    let whole = folder.json("run/eval.json");
    fs::write(folder.0.path().join("far.swc"), "1 0 0 0 900 1 -1\n2 0 60 60 960 1 1").unwrap();
    let far = "--volume scroll.zarr --fibers far.swc";
    folder.run(&format!("eval --checkpoint run --seeds 24 {PHANTOM} {far}"));
    assert_eq!(folder.json("run/eval.json"), whole);
    folder.refuses(&format!("eval --checkpoint run {far}"), "no fiber that training never saw");

    let lone = "<things><thing><node id='1' x='1' y='2' z='3'/></thing></things>";
    fs::write(folder.0.path().join("lone.nml"), lone).unwrap();
    let train = "train --volume scroll.zarr --fibers lone.nml --output lone";
    folder.refuses(train, "no fiber has two joined nodes");

    let finished = folder.read("run/checkpoint.zip");
    folder.run(&format!("train {PHANTOM} --output run --steps 1 --val-tips 1"));
    assert!(folder.read("run/previous/checkpoint.zip") == finished);
    assert!(!folder.0.path().join("run/eval.json").exists());
}

#[test]
fn a_run_that_is_killed_interrupted_and_resumed_ends_as_an_unbroken_one() {
    let folder = Folder::with_phantom(48);
    let train = format!(
        "train {PHANTOM} --device cpu --steps 90 --batch-size 4 --accumulate 2 --val-tips 4 \
         --heading tensor --structure tubes"
    );
    folder.run(&format!("{train} --output whole"));

    let broken = format!("{train} --output broken --checkpoint-every 7");
    let mut child = folder.start(&format!("{broken} --resume"), "broken");
    child.kill().unwrap();
    assert_eq!(child.wait().unwrap().code(), None);
    folder.refuses(&broken, "go on with --resume");
    folder.refuses(&format!("{broken} --resume --seed 1"), "another --seed");

    let mut child = folder.start(&format!("{broken} --resume"), "broken");
    signal(&child, "INT");
    assert_eq!(child.wait().unwrap().code(), Some(130));

    folder.run(&format!("{broken} --resume"));
    assert!(folder.read("broken/model.bpk") == folder.read("whole/model.bpk"));
    let without_times = |run| {
        let rows = folder.text(&format!("{run}/metrics.csv"));
        Vec::from_iter(rows.lines().map(|row| row.rsplitn(3, ',').last().unwrap().to_owned()))
    };
    assert_eq!(without_times("broken"), without_times("whole"));

    let cut = &folder.read("broken/checkpoint.zip")[..9999];
    fs::write(folder.0.path().join("broken/checkpoint.zip"), cut).unwrap();
    folder.refuses(&format!("{broken} --resume"), "cannot read the checkpoint");
}

#[test]
fn a_signal_before_the_first_step_ends_the_program_at_once() {
    let folder = Folder::with_phantom(48);
    let mut train = folder.command("train --volume scroll.zarr --fibers slow.swc --output run");
    let pipe = folder.0.path().join("slow.swc");
    assert!(Command::new("mkfifo").arg(&pipe).status().unwrap().success());
    let mut child = train.spawn().unwrap();
    // This returns once the trainer is reading its fibers.
    let writer = fs::File::options().write(true).open(&pipe).unwrap();
    signal(&child, "TERM");
    drop(writer);
    assert_eq!(child.wait().unwrap().code(), None);
}

#[test]
fn a_run_that_meets_a_broken_chunk_goes_on_once_that_is_mended() {
    let folder = Folder::with_phantom(48);
    folder.run("phantom --size 48 --seed 1 --output other");
    // So short that the first batches have no tip on it.
    fs::write(folder.0.path().join("rare.swc"), "1 0 9 24 24 1 -1\n2 0 39 24 24 1 1").unwrap();
    let train = format!(
        "train {PHANTOM} --volume other/scroll.zarr --fibers rare.swc --volume ./scroll.zarr \
         --fibers other/fibers.nml --device cpu --steps 90 --batch-size 4 --val-tips 4"
    );
    folder.run(&format!("{train} --output whole"));

    let chunk = folder.0.path().join("other/scroll.zarr/c/0/0/0");
    let voxels = fs::read(&chunk).unwrap();
    fs::write(&chunk, &voxels[..9]).unwrap();
    folder.refuses(&format!("{train} --output broken"), "cannot read chunk");
    assert!(folder.0.path().join("broken/checkpoint.zip").exists());
    fs::write(&chunk, voxels).unwrap();
    folder.run(&format!("{train} --output broken --resume"));
    assert!(folder.read("broken/model.bpk") == folder.read("whole/model.bpk"));
}

#[test]
fn the_benchmark_runs_the_full_preset_behind_pipelines_that_agree() {
    let folder = Folder::new();
    folder.run("bench --device cpu --output . --phantom-size 130 --batch-size 1 --steps 1 --warm-up 0 --workers 1");
    let report = folder.json("bench.json");
    let names = report["runs"].as_array().unwrap().iter().map(|run| run["name"].as_str().unwrap());
    assert!(names.eq([
        "model alone",
        "conventional, 1 workers, alone",
        "conventional, 1 workers, training",
        "voxfeed on the CPU, alone",
        "voxfeed on the CPU, training",
    ]));
    assert_eq!(folder.json("timeline.json")["traceEvents"].as_array().unwrap().len(), 5 * 3);
}

#[test]
#[ignore = "needs VOXFEED_REAL_DATA"]
fn the_tiny_preset_beats_the_baselines_on_a_scroll_cube_it_never_saw() {
    let cubes = Path::new(&env::var_os("VOXFEED_REAL_DATA").unwrap()).join("scroll-fibers");
    let mut cubes = Vec::from_iter(cubes.read_dir().unwrap().map(|entry| entry.unwrap().path()));
    cubes.retain(|path| path.is_dir());
    cubes.sort();
    assert_eq!(cubes.len(), 5);

    let folder = Folder::new();
    let mut train = folder.command("train --preset tiny --output run");
    for cube in cubes {
        train.arg("--volume").arg(cube.join("mask.zarr"));
        train.arg("--fibers").arg(cube.join("fibers.nml"));
    }
    assert!(train.status().unwrap().success());
    assert!(folder.error_ratio("run") <= 0.7, "{}", folder.error_ratio("run"));
    folder.run("eval --checkpoint run --seeds 128");
    assert!(folder.number("run/eval.json", "/ratio") > 1.0, "{}", folder.text("run/eval.json"));
}

#[test]
#[ignore = "needs VOXFEED_REAL_DATA"]
fn a_checkpoint_of_version_1_resumes() {
    let (data, folder) =
        (Path::new(&env::var_os("VOXFEED_REAL_DATA").unwrap()).to_owned(), Folder::new());
    fs::create_dir(folder.0.path().join("run")).unwrap();
    for name in ["run/checkpoint.zip", "run/report.json"] {
        fs::copy(data.join("../stored-v1").join(name), folder.0.path().join(name)).unwrap();
    }
    let (before, cube) = (
        folder.number("run/report.json", "/val_error"),
        data.join("scroll-fibers/s1_00997_02497_02997"),
    );
    let mut train = folder.command("train --preset tiny --output run --resume --steps 201");
    train.arg("--volume").arg(cube.join("mask.zarr")).arg("--fibers").arg(cube.join("fibers.nml"));
    assert!(train.status().unwrap().success());
    assert_eq!(folder.number("run/report.json", "/steps"), 201.0);
    assert!((folder.number("run/report.json", "/val_error") - before).abs() < 0.02);
}
