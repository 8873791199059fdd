//! A directory of compiled kernels, named `KERNEL.GPU.s`, `KERNEL.GPU.final.mir` and `KERNEL.GPU.PASS.before.mir`.

use std::path::{Path, PathBuf};
use waitless_ir::{Error, Module, Reader, Result, Spec, TargetHint};

/// The version of the results that experiments store.
pub const FORMAT: u32 = 1;

/// One kernel for one processor.
#[derive(Clone, Debug)]
pub struct Kernel {
    /// Its name with its processor, such as `gemm.gfx942`.
    pub name: String,
    /// Its processor.
    pub mcpu: String,
    directory: PathBuf,
}

/// Turns an error of the file system into one that names the path.
pub fn at<T>(path: &Path, result: std::io::Result<T>) -> Result<T> {
    result.map_err(|error| Error::new(error.to_string()).in_file(&path.display().to_string()))
}

/// The files of a directory whose names end in `suffix`, sorted. There must be some.
pub fn files(directory: &Path, suffix: &str) -> Result<Vec<PathBuf>> {
    let entries =
        at(directory, std::fs::read_dir(directory).and_then(|it| it.map(|entry| Ok(entry?.path())).collect()));
    let mut paths: Vec<PathBuf> = entries?;
    paths.retain(|path| path.to_string_lossy().ends_with(suffix));
    paths.sort();
    match paths.is_empty() {
        true => Err(Error::new(format!("no file here ends in {suffix}")).in_file(&directory.display().to_string())),
        false => Ok(paths),
    }
}

/// A path's last part.
pub fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

/// The kernels of a directory, sorted by name.
pub fn kernels(directory: &Path) -> Result<Vec<Kernel>> {
    kernels_with(directory, "s")
}

/// Those that have a file with this ending.
pub(crate) fn kernels_with(directory: &Path, ending: &str) -> Result<Vec<Kernel>> {
    let kernel = |path: &PathBuf| {
        let name = file_name(&path.with_extension(""));
        Kernel { mcpu: name.rsplit('.').next().unwrap_or_default().to_owned(), name, directory: directory.to_owned() }
    };
    Ok(files(directory, &format!(".{ending}"))?.iter().map(kernel).collect())
}

impl Kernel {
    /// Its file with an ending such as `s` or `final.mir`.
    pub fn path(&self, ending: &str) -> PathBuf {
        self.directory.join(format!("{}.{ending}", self.name))
    }

    /// A reader for its processor.
    pub fn reader<'s>(&self, spec: &'s Spec) -> Result<Reader<'s>> {
        Ok(Reader::new(spec, TargetHint::new(Some(&self.mcpu), None)?))
    }

    /// Reads one of its files.
    pub fn read(&self, spec: &Spec, ending: &str) -> Result<Module> {
        let path = self.path(ending);
        self.reader(spec)?.text(&file_name(&path), at(&path, std::fs::read(&path))?)
    }
}

/// The geometric mean of some ratios; 1 if there are none.
pub fn geometric_mean(ratios: impl IntoIterator<Item = f64>) -> f64 {
    let (sum, count) = ratios.into_iter().fold((0.0, 0u32), |(sum, count), ratio| (sum + ratio.ln(), count + 1));
    (sum / f64::from(count.max(1))).exp()
}
