//! What a search has found, and how it is printed and saved.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
};

use helm_job_promises::{Finding, History, Promise, narrate};
use strum::IntoEnumIterator;

use crate::{
    story::{Draft, Pairs, Story},
    world::Played,
};

/// A finding, as it was first seen.
pub struct Failure {
    pub finding: Finding,
    pub story: Story,
    /// `None` if the story was not generated, and so cannot shrink.
    pub draft: Option<Draft>,
    /// The names of the stories that had it.
    pub stories: Vec<String>,
}

pub struct Outcome {
    folder: PathBuf,
    played: usize,
    pairs: Pairs,
    broken: BTreeSet<Promise>,
    /// By signature.
    pub failures: BTreeMap<String, Failure>,
    /// What went wrong in the explorer itself.
    pub errors: Vec<String>,
}

fn file_name(signature: &str) -> String {
    signature.replace([' ', ':'], "-")
}

impl Outcome {
    pub fn new(folder: &Path) -> Self {
        Self {
            folder: folder.into(),
            played: 0,
            pairs: Pairs::default(),
            broken: BTreeSet::new(),
            failures: BTreeMap::new(),
            errors: Vec::new(),
        }
    }

    fn save(&self, name: &str, content: impl AsRef<[u8]>) -> String {
        let path = self.folder.join(name);
        std::fs::write(&path, content).unwrap();
        path.display().to_string()
    }

    fn save_history(&self, name: &str, story: &Story, history: &History, findings: &[Finding]) {
        let findings: String = findings.iter().map(|it| format!("{it}\n  given {:?}\n", it.given)).collect();
        self.save(&format!("{name}.txt"), format!("{story}\n{findings}\n{}", narrate(history)));
        self.save(&format!("{name}.json"), serde_json::to_vec(&(story, history)).unwrap());
    }

    /// Gives one line that says what the story had.
    pub fn add(&mut self, name: &str, story: &Story, draft: Option<&Draft>, played: &Played) -> String {
        self.played += 1;
        self.pairs.add(&played.met);
        let mut had = BTreeSet::new();
        for finding in &played.findings {
            self.broken.insert(finding.promise);
            if had.insert(finding.signature()) {
                let first = || Failure {
                    finding: finding.clone(),
                    story: story.clone(),
                    draft: draft.cloned(),
                    stories: Vec::new(),
                };
                self.failures.entry(finding.signature()).or_insert_with(first).stories.push(name.into());
            }
        }
        if !had.is_empty() {
            self.save_history(name, story, &played.history, &played.findings);
        }
        Vec::from_iter(had).join("; ")
    }

    /// Gives whether the search has passed. One that played nothing has not.
    pub fn print(&self) -> bool {
        let (met, unmet) = self.pairs.met_and_unmet();
        let lines = |word: &str, pairs: &[String]| {
            pairs.iter().map(|pair| format!("{word} {pair}\n")).collect::<String>()
        };
        let pairs = self.save("pairs.txt", lines("met", &met) + &lines("unmet", &unmet));
        println!(
            "\n{} stories met {} of {} pairs of features: {pairs}",
            self.played,
            met.len(),
            met.len() + unmet.len()
        );
        for promise in Promise::iter() {
            println!("  {promise}: {}", if self.broken.contains(&promise) { "broken" } else { "kept" });
        }
        for (signature, Failure { finding, story, stories, .. }) in &self.failures {
            let file =
                self.save(&format!("{}.yaml", file_name(signature)), format!("# {signature}\n{story}"));
            let history = self.folder.join(format!("{}.txt", stories[0]));
            println!("\nFOUND in {}: {finding}\ngiven {:?}\n{story}", stories.join(", "), finding.given);
            println!("what happened: {}\nreplay it: make explore STORY={file}", history.display());
        }
        self.errors.iter().for_each(|error| println!("\nERROR {error}"));
        println!("\n{} findings, {} errors", self.failures.len(), self.errors.len());
        self.played > 0 && self.failures.is_empty() && self.errors.is_empty()
    }
}
