//! Uses voxfeed as a stranger would: from its packages and from git, outside the checkout.

use std::{
    env, fs,
    path::{Path, PathBuf},
    process::{self, Command},
};

use crate::shell::{Result, build_folder, cargo, root, run};

const VERSION: &str = env!("CARGO_PKG_VERSION");
const LIBRARIES: [&str; 5] =
    ["voxfeed-kernels", "voxfeed-io", "voxfeed-ops", "voxfeed-loader", "voxfeed"];
const PROGRAM: &str = "voxfeed-cli";

pub fn check() -> Result {
    let folder = env::temp_dir().join(format!("voxfeed-package-{}", process::id()));
    fs::create_dir(&folder)?;
    let outside = Outside { folder, builds: build_folder()?.join("outside") };
    let outcome = outside.check();
    fs::remove_dir_all(&outside.folder)?;
    outcome
}

struct Outside {
    folder: PathBuf,
    /// Outlives `folder`, so that a second run compiles only voxfeed.
    builds: PathBuf,
}

impl Outside {
    fn check(&self) -> Result {
        self.unpack_packages()?;
        self.install_program()?;
        self.make_volumes()?;

        let packaged = format!("\"{VERSION}\"");
        self.write_example(&packaged)?;
        run(&mut self.cargo(&["run", "--config", "packages.toml"]))?;

        let url = format!("file://{}", root().canonicalize()?.display());
        self.write_example(&format!("{{ git = {url:?} }}"))?;
        run(&mut self.cargo(&["run"]))?;

        for feature in ["cpu", "cuda"] {
            run(cargo(&["check", "--package", "voxfeed", "--package", PROGRAM])
                .args(["--no-default-features", "--features", feature, "--target-dir"])
                .arg(&self.builds))?;
        }
        Ok(())
    }

    /// Also writes `packages.toml`, which makes them stand in for the registry's.
    fn unpack_packages(&self) -> Result {
        let names = || LIBRARIES.into_iter().chain([PROGRAM]);
        // Verifying would build Burn once more, and what follows builds every package.
        run(cargo(&["package", "--no-verify", "--exclude-lockfile", "--target-dir"])
            .arg(&self.builds)
            .args(names().flat_map(|name| ["--package", name])))?;
        for name in names() {
            let package = self.builds.join(format!("package/{name}-{VERSION}.crate"));
            // Archives have a fixed old date, by which cargo would take an earlier build for fresh.
            run(Command::new("tar").arg("-xmf").arg(package).arg("-C").arg(&self.folder))?;
        }
        let patches = LIBRARIES.map(|name| {
            let path = self.folder.join(format!("{name}-{VERSION}"));
            format!("patch.crates-io.{name}.path = {path:?}\n")
        });
        Ok(fs::write(self.folder.join("packages.toml"), patches.concat())?)
    }

    fn install_program(&self) -> Result {
        let package = format!("{PROGRAM}-{VERSION}");
        let install = ["install", "--debug", "--root", ".", "--config", "packages.toml", "--path"];
        run(self.cargo(&install).arg(package))?;
        self.voxfeed(&["doctor"])
    }

    /// The two volumes that the README's example opens.
    fn make_volumes(&self) -> Result {
        write_ramp(&self.folder.join("scan.npy"))?;
        self.voxfeed(&["convert", "scan.npy", "scan.zarr", "--levels", "3"])?;
        self.voxfeed(&["read", "scan.zarr", "-o", "ink.zarr"])
    }

    fn write_example(&self, voxfeed: &str) -> Result {
        let manifest = format!(
            "[package]\nname = \"newcomer\"\nedition = \"2024\"\n\n[dependencies]\nvoxfeed = {voxfeed}\n\
             burn = {{ version = \"0.22\", default-features = false }}\n"
        );
        fs::write(self.folder.join("Cargo.toml"), manifest)?;
        fs::create_dir_all(self.folder.join("src"))?;
        Ok(fs::write(self.folder.join("src/main.rs"), readme_example()?)?)
    }

    fn cargo(&self, arguments: &[&str]) -> Command {
        let mut command = cargo(arguments);
        command.current_dir(&self.folder).env("CARGO_TARGET_DIR", &self.builds);
        // Burn's debug information takes most of the time and tens of gigabytes.
        command.env("CARGO_PROFILE_DEV_DEBUG", "false").env("CARGO_INCREMENTAL", "0");
        command
    }

    fn voxfeed(&self, arguments: &[&str]) -> Result {
        run(Command::new(self.folder.join("bin/voxfeed")).current_dir(&self.folder).args(arguments))
    }
}

/// The README's program, on a local scan and for two batches.
fn readme_example() -> Result<String> {
    let readme = fs::read_to_string(root().join("README.md"))?;
    let block = readme.split("```").find_map(|block| block.strip_prefix("rust\n"));
    let mut program = block.ok_or("the README has no Rust example")?.to_owned();
    for (shown, used) in [("s3://bucket/", ""), ("100_000", "16")] {
        if !program.contains(shown) {
            return Err(format!("the README's example lacks `{shown}`").into());
        }
        program = program.replace(shown, used);
    }
    Ok(program)
}

/// 64³ bytes in NumPy's format 1.0, whose header fills a multiple of 64 bytes.
fn write_ramp(path: &Path) -> Result {
    let layout = "{'descr': '|u1', 'fortran_order': False, 'shape': (64, 64, 64)}";
    let mut file = b"\x93NUMPY\x01\x00\x76\x00".to_vec();
    file.extend(format!("{layout:<117}\n").bytes());
    file.extend((0..251).cycle().take(64 * 64 * 64));
    Ok(fs::write(path, file)?)
}
