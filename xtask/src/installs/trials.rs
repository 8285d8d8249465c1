//! What an installed `gpuinst` must be able to do.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};
use xtask::{corpus, output, stock_tools, workspace_root};

/// An installation, and a user who has nothing else: no Rust, no toolkit, and none of our variables.
pub struct Installed {
    prefix: PathBuf,
    pub home: PathBuf,
}

impl Installed {
    pub fn new(prefix: PathBuf) -> Self {
        Self { home: prefix.with_extension("home"), prefix }
    }

    pub fn command(&self) -> PathBuf {
        self.prefix.join("bin/gpuinst")
    }

    fn with(&self, words: &str) -> Command {
        let mut command = Command::new(self.command());
        command.args(words.split(' ')).env_clear().env("HOME", &self.home).current_dir(&self.home);
        command
    }

    pub fn gpuinst(&self, words: &str) -> Result<String> {
        output(&mut self.with(words))
    }

    pub fn runs_every_tool(&self) -> Result<()> {
        fs::create_dir(&self.home)?;
        fs::copy(corpus::cubin("control")?, self.home.join("control.cubin"))?;
        let listing = self.gpuinst("tools")?;
        for tool in stock_tools()? {
            ensure!(
                listing.lines().any(|line| line.starts_with(&format!("{tool} "))),
                "no {tool} in {listing}"
            );
            // A copy of the library needs nothing beside it, as long as it keeps its name.
            let copy = self.home.join(format!("lib{tool}.so"));
            fs::copy(self.library(&tool)?, &copy)?;
            let described = self.gpuinst(&format!("tools lib{tool}.so"))?;
            fs::remove_file(copy)?;
            ensure!(described.starts_with(&format!("{tool} ")), "{tool} describes itself as {described}");
            self.runs(&tool)?;
        }
        let doctor = self.doctor(None)?;
        ensure!(doctor.contains("this build has only the native engine"), "it holds NVBit: {doctor}");
        Ok(())
    }

    /// The tool starts a program, rewrites a kernel, and holds no NVBit.
    pub fn runs(&self, tool: &str) -> Result<()> {
        let injected = self.gpuinst(&format!("run {tool} -- /usr/bin/printenv CUDA_INJECTION64_PATH"))?;
        ensure!(Path::new(injected.trim_end()) == self.library(tool)?, "{tool} is injected as {injected}");
        let listing = self.gpuinst(&format!("inspect control.cubin --kernel ^saxpy --tool {tool}"))?;
        ensure!(listing.contains("FFMA"), "{tool} lists saxpy as {listing}");
        let refusal = self.gpuinst(&format!("run {tool} --engine nvbit -- /bin/true")).err();
        ensure!(refusal.is_some_and(|why| why.to_string().contains("NVBIT_PATH")), "{tool} holds NVBit");
        Ok(())
    }

    pub fn keeps_its_cache_sound(&self) -> Result<()> {
        let library = self.library("opcode_hist")?;
        let (whole, folder) = (fs::read(&library)?, library.with_file_name(""));
        ensure!(library.starts_with(self.home.join(".cache/gpuinst")), "it is {}", library.display());
        ensure!(fs::metadata(&folder)?.mode() & 0o077 == 0, "others can enter {}", folder.display());

        let mut flipped = whole.clone();
        flipped[whole.len() / 2] ^= 1;
        for damaged in [&flipped[..], &whole[..1000]] {
            fs::write(&library, damaged)?;
            ensure!(fs::read(self.library("opcode_hist")?)? == whole, "a damaged library is not repaired");
        }

        fs::remove_file(&library)?;
        fs::write(&library, &flipped)?;
        ensure!(fs::read(self.library("opcode_hist")?)? == whole, "a file in place of the link is kept");

        fs::remove_dir_all(self.home.join(".cache"))?;
        std::thread::scope(|scope| {
            let starts = [(); 8].map(|()| scope.spawn(|| self.gpuinst("run opcode_hist -- /bin/true")));
            starts.into_iter().try_for_each(|start| start.join().expect("it does not panic").map(drop))
        })?;
        let left = fs::read_dir(&folder)?.count();
        // The library, the tool's link to it, and the link to the command.
        ensure!(left == 3 && fs::read(&library)? == whole, "eight starts at once leave {left} files");

        // No folder can be made within a file.
        let nowhere = self.home.join("control.cubin/cache");
        let mut homeless = self.with("tools --path opcode_hist");
        let elsewhere = output(homeless.env("HOME", &nowhere).env("TMPDIR", &self.home))?;
        ensure!(fs::read(elsewhere.trim_end())? == whole, "without a home it gives {elsewhere}");
        let refusal = output(homeless.env("TMPDIR", &nowhere)).err();
        ensure!(
            refusal.is_some_and(|why| why.to_string().contains("set GPUINST_CACHE")),
            "it names no remedy"
        );
        Ok(())
    }

    /// The wheel's dependencies are found although its environment is not active: by the command, by a program
    /// that it runs, and by one that has only its library. `other`, which has none, stands in for the programs.
    pub fn shares_its_wheels_with(&self, other: &Self) -> Result<()> {
        let mut run = self.with("run instr_count --");
        let run = String::from_utf8(run.arg(other.command()).arg("doctor").output()?.stdout)?;
        let alone = other.doctor(Some(&self.library("opcode_hist")?))?;
        // An installed toolkit comes first.
        let place = if Path::new("/usr/local/cuda").exists() { Path::new("") } else { &self.prefix };
        for doctor in [self.doctor(None)?, run, alone] {
            for part in ["CUPTI", "nvdisasm"] {
                ensure!(doctor.contains(&format!("{part:9} {:9} {}", "ok", place.display())), "{doctor}");
            }
        }
        Ok(())
    }

    /// It finds its command although its environment is not active.
    pub fn has_its_python_package(&self) -> Result<()> {
        let script = "import gpuinst, os, sys; from importlib.resources import files\n\
            print(gpuinst.load(sys.argv[1]).rows()[0]['launches'], (files(gpuinst) / 'py.typed').is_file(), \
            os.environ['NVTX_INJECTION64_PATH'])";
        let mut python = Command::new(self.prefix.join("bin/python"));
        python
            .args(["-c", script])
            .arg(workspace_root().join("gpuinst-results/tests/results/version1.jsonl"));
        let printed = output(python.env_clear().env("HOME", &self.home).current_dir(&self.home))?;
        // The package adds a `.` to the path, which a comparison of paths ignores.
        let library = printed.trim_end().strip_prefix("3 True ").map(PathBuf::from);
        ensure!(library == Some(self.library("profile")?), "Python printed {printed}");
        Ok(())
    }

    fn library(&self, tool: &str) -> Result<PathBuf> {
        Ok(self.gpuinst(&format!("tools --path {tool}"))?.trim_end().into())
    }

    /// What `doctor` prints. Its status depends on the GPU.
    fn doctor(&self, library: Option<&Path>) -> Result<String> {
        let variable = library.map(|library| ("CUDA_INJECTION64_PATH", library));
        Ok(String::from_utf8(self.with("doctor").envs(variable).output()?.stdout)?)
    }
}
