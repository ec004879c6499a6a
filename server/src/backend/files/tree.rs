//! Which files of a folder are served, and safe access to them.

use std::collections::{HashMap, HashSet};
use std::ffi::OsStr;
use std::fmt;
use std::fs::FileType;
use std::io::{self, Read};
use std::path::{Component, Path, PathBuf};

use cap_std::fs::Dir;
use ignore::WalkBuilder;

/// The most that one call reads from a file, or returns.
pub const MAX_BYTES: usize = 64 << 20;

/// The served paths in each folder that one call has looked into.
type Listings = HashMap<PathBuf, HashSet<PathBuf>>;

pub struct Tree {
    root: PathBuf,
    /// The same folder before its symlinks were resolved, as a caller may know it.
    root_as_given: PathBuf,
    /// Files are opened through this, so that a symlink swapped in after a check can't lead
    /// outside.
    dir: Dir,
    is_in_repository: bool,
}

/// A served file or folder, by its path from the root.
pub struct Entry {
    pub path: PathBuf,
    kind: FileType,
}

impl Entry {
    pub fn is_file(&self) -> bool {
        self.kind.is_file()
    }
}

impl fmt::Display for Entry {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        // A line break in a name must not pass for another entry.
        let names: Vec<_> = self
            .path
            .iter()
            .map(|name| name.to_string_lossy().replace(char::is_control, "?"))
            .collect();
        write!(formatter, "{}{}", names.join("/"), if self.kind.is_dir() { "/" } else { "" })
    }
}

impl Tree {
    pub fn open(folder: &Path) -> io::Result<Self> {
        let root = folder.canonicalize()?;
        let dir = Dir::open_ambient_dir(&root, cap_std::ambient_authority())?;
        let is_in_repository = root.ancestors().any(|folder| folder.join(".git").exists());
        Ok(Self { root, root_as_given: std::path::absolute(folder)?, dir, is_in_repository })
    }

    /// Returns where `path` really is, from the root. What isn't served looks as if it didn't
    /// exist.
    pub fn resolve(&self, path: &str) -> Result<PathBuf, String> {
        self.within(path.as_ref()).and_then(|path| self.real(&path, &mut Listings::new())).ok_or_else(|| {
            format!("{path:?} doesn't exist, or isn't served: hidden, git-ignored and outside files aren't.")
        })
    }

    /// Returns `path` from the root without asking the disk, whose answer would tell what exists
    /// outside, and on Windows may open a network connection.
    fn within(&self, path: &Path) -> Option<PathBuf> {
        let relative = path
            .strip_prefix(&self.root)
            .or_else(|_| path.strip_prefix(&self.root_as_given))
            .unwrap_or(path);
        let mut within = PathBuf::new();
        for component in relative.components() {
            match component {
                Component::CurDir => {}
                Component::ParentDir => within.pop().then_some(())?,
                Component::Normal(name) if !is_hidden(name) => within.push(name),
                _ => return None,
            }
        }
        Some(within)
    }

    /// Follows the symlinks in `path`, and returns its target if that is served.
    fn real(&self, path: &Path, listings: &mut Listings) -> Option<PathBuf> {
        let real =
            self.root.join(path).canonicalize().ok()?.strip_prefix(&self.root).ok()?.to_owned();
        let Some(folder) = real.parent() else { return Some(real) };
        let list = || self.walk_to(folder, Some(1)).map(|entry| entry.path).collect();
        listings.entry(folder.to_owned()).or_insert_with(list).contains(&real).then_some(real)
    }

    /// Returns the served entries in the resolved folder `start`, or that file itself.
    pub fn walk(&self, start: &Path, depth: Option<usize>) -> impl Iterator<Item = Entry> {
        let mut listings = Listings::new();
        self.walk_to(start, depth).filter(move |entry| {
            entry.path.starts_with(start)
                && (entry.path != start || entry.is_file())
                && (!entry.kind.is_symlink() || self.real(&entry.path, &mut listings).is_some())
        })
    }

    /// Always walks from the root, so that every folder on the way is judged by the same rules.
    fn walk_to(&self, start: &Path, depth: Option<usize>) -> impl Iterator<Item = Entry> {
        let target = self.root.join(start);
        WalkBuilder::new(&self.root)
            .ignore(false)
            // In a repository, rules from above its top don't apply. Outside one, a .gitignore
            // still does.
            .require_git(self.is_in_repository)
            .parents(self.is_in_repository)
            .max_depth(depth.map(|depth| depth.saturating_add(start.components().count())))
            .sort_by_file_name(Ord::cmp)
            .filter_entry(move |entry| {
                // Checked here, since `!.env` in a .gitignore overrides the walker's own check.
                !is_hidden(entry.file_name())
                    && (target.starts_with(entry.path()) || entry.path().starts_with(&target))
            })
            .build()
            .flatten()
            .filter_map(|entry| {
                Some(Entry {
                    path: entry.path().strip_prefix(&self.root).ok()?.to_owned(),
                    kind: entry.file_type()?,
                })
            })
    }

    /// Reads the resolved file `path`. Bytes that aren't UTF-8 give `InvalidData`.
    pub fn read(&self, path: &Path) -> io::Result<String> {
        let path = Path::new(".").join(path);
        // Opening a pipe or a device could block for ever.
        let metadata = self.dir.metadata(&path)?;
        if !metadata.is_file() {
            return Err(io::Error::other("it isn't a file"));
        }
        if metadata.len() > MAX_BYTES as u64 {
            return Err(io::Error::other(format!("it is over {} MiB", MAX_BYTES >> 20)));
        }
        io::read_to_string(self.dir.open(&path)?.take(MAX_BYTES as u64))
    }
}

fn is_hidden(name: &OsStr) -> bool {
    name.as_encoded_bytes().starts_with(b".")
}
