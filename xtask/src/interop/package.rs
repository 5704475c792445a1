//! The Python package: a wheel built from the checkout, installed and used away from it.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

use super::lab::Lab;
use super::{Case, case};
use crate::cache::checkout;
use crate::process::{builder, output, output_whenever};
use crate::python::environment;

pub fn cases() -> Result<Vec<Case>> {
    Ok(vec![case("wheel", wheel)])
}

/// Builds the wheel in the dev profile, which finds its dependencies compiled by the workspace's own build.
fn build(tools: &Path, dir: &Path) -> Result<PathBuf> {
    let mut maturin = builder(tools.join("maturin"));
    maturin.args([
        "build",
        "--locked",
        "--features=cluster",
        "--profile",
        "dev",
        "--strip",
        "--auditwheel",
        "skip",
    ]);
    maturin.args(["--compression-method", "stored", "--out"]).arg(dir);
    output_whenever(maturin.current_dir(checkout().join("crates/skep-python")))?;
    Ok(fs::read_dir(dir)?.next().context("maturin built no wheel")??.path())
}

fn readme_example() -> Result<String> {
    let readme = fs::read_to_string(checkout().join("README.md"))?;
    let code = readme.split_once("```python\n").and_then(|(_, rest)| rest.split_once("```"));
    Ok(code.context("the README has no Python example")?.0.to_owned())
}

fn wheel(lab: &mut Lab) -> Result<()> {
    let (tools, clean) = (environment("package")?, lab.dir.join("venv"));
    let wheel = build(&tools, &lab.dir.join("wheels"))?;
    output(Command::new("python3").args(["-m", "venv", "--without-pip"]).arg(&clean))?;
    let in_clean = |program: &str| {
        let mut command = Command::new(clean.join("bin").join(program));
        command
            .current_dir(&lab.dir)
            .env_remove("PYTHONPATH")
            .env_remove("SKEP_WAREHOUSE")
            .env_remove("SKEP_METASTORE");
        command
    };
    let mut pip = Command::new(tools.join("pip"));
    output(pip.arg("--python").arg(&clean).args(["install", "-q", "--no-index"]).arg(wheel))?;

    // The example says what it prints, in its comments. It runs with no other package at hand.
    let example = readme_example()?;
    let promised: Vec<_> =
        example.lines().filter_map(|line| Some(line.split_once("  # prints ")?.1)).collect();
    let printed = output(in_clean("python").args(["-W", "error", "-c", &example]))?;
    ensure!(!promised.is_empty() && printed.lines().eq(promised), "the README's example printed {printed}");

    let site = ["-c", "import sysconfig; print(sysconfig.get_path('purelib'), end='')"];
    let libraries = output(Command::new(tools.join("python")).args(site))?;
    let mut pytest = in_clean("python");
    pytest
        .args(["-B", "-m", "pytest", "-q", "-p", "no:cacheprovider", "--basetemp"])
        .arg(lab.dir.join("tests"));
    let report =
        output(pytest.arg(checkout().join("crates/skep-python/tests")).env("PYTHONPATH", libraries))?;
    println!("{}", report.lines().last().unwrap_or_default());
    Ok(())
}
