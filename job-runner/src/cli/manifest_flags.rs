//! The flags that say which manifests to read, and how.

use std::path::PathBuf;

use job_runner_core::Result;
use job_runner_engine::input::{Request, Variables};
use kube::core::Selector;

#[derive(clap::Args)]
pub struct ManifestArgs {
    /// A manifest file or folder, or - for stdin. After NAME CHART, a values file, as in helm
    #[arg(short = 'f', long = "filename", value_name = "FILE")]
    pub files: Vec<PathBuf>,
    /// Also read the subfolders of a folder, but for hidden ones and charts
    #[arg(short = 'R', long)]
    recursive: bool,
    /// Build this kustomization, and read what it gives
    #[arg(short = 'k', long = "kustomize", value_name = "DIR")]
    kustomization: Option<PathBuf>,
    /// Only the HelmCharts and HelmPipelines with these labels, such as team=web
    #[arg(short = 'l', long, value_parser = helm_job_api::selector::parse)]
    pub selector: Option<Selector>,
    /// Substitute ${NAME} and ${NAME:-default} in manifests; wins over --vars
    #[arg(long = "var", value_name = "NAME=VALUE")]
    variables: Vec<String>,
    /// The same from a file: a YAML map, a ConfigMap, or lines of NAME=VALUE
    #[arg(long = "vars", value_name = "FILE")]
    variable_files: Vec<PathBuf>,
}

impl ManifestArgs {
    pub fn is_empty(&self) -> bool {
        self.files.is_empty() && self.kustomization.is_none()
    }

    /// Without `--var`, whose values may be secret.
    pub fn arguments(&self) -> Vec<String> {
        let paths = [
            ("-f", &self.files[..]),
            ("-k", self.kustomization.as_slice()),
            ("--vars", &self.variable_files),
        ];
        let with_flag = |(flag, paths): (&str, &[PathBuf])| {
            Vec::from_iter(paths.iter().flat_map(|path| [flag.to_owned(), path.display().to_string()]))
        };
        let mut words: Vec<_> = paths.into_iter().flat_map(with_flag).collect();
        words.extend(self.recursive.then(|| "-R".into()));
        words.extend(self.selector.iter().flat_map(|selector| ["-l".into(), selector.to_string()]));
        words
    }

    pub fn has_inline_variables(&self) -> bool {
        !self.variables.is_empty()
    }

    /// `None` if nothing is to be substituted.
    pub fn variables(&self) -> Result<Option<Variables>> {
        let has_any = !self.variables.is_empty() || !self.variable_files.is_empty();
        has_any.then(|| Variables::load(&self.variable_files, &self.variables)).transpose()
    }

    pub fn request<'a>(&'a self, variables: Option<&'a Variables>) -> Request<'a> {
        Request {
            paths: &self.files,
            kustomization: self.kustomization.as_deref(),
            is_recursive: self.recursive,
            selector: self.selector.as_ref(),
            variables,
            other_files: self.variable_files.iter().map(PathBuf::as_path).collect(),
            keeps_objects: false,
        }
    }
}
