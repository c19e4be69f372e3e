//! A policy as it comes out on one file system, where a path may be a symbolic link.

use std::sync::Arc;

use crate::Policy;
use crate::files::{Files, Paths};
use crate::pattern::Pattern;

impl Policy {
    /// Puts each file path's target in its place.
    pub fn follow_file_links<E>(
        &mut self,
        mut target: impl FnMut(&str) -> Result<String, E>,
    ) -> Result<(), E> {
        let Files { read_only, read_write, deny, protect, unix_sockets, .. } = &mut self.files;
        for Paths(paths) in [read_only, read_write, deny, protect, unix_sockets] {
            for (path, origin) in std::mem::take(paths) {
                paths.entry(target(&path)?).or_insert(origin);
            }
        }
        Ok(())
    }

    /// Lets each exact binary match its target as well.
    pub fn follow_binary_links<E>(
        &mut self,
        mut target: impl FnMut(&str) -> Result<String, E>,
    ) -> Result<(), E> {
        for endpoints in self.network.endpoints.chunk_by_mut(|a, b| Arc::ptr_eq(&a.binaries, &b.binaries)) {
            let mut binaries = endpoints[0].binaries.to_vec();
            let exact = endpoints[0].binaries.iter().filter_map(Pattern::as_literal);
            for path in exact.filter(|path| path.starts_with('/')) {
                binaries.extend(
                    Some(target(path)?).filter(|real| real != path).map(|real| Pattern::literal(&real)),
                );
            }
            let binaries: Arc<[Pattern]> = binaries.into();
            endpoints.iter_mut().for_each(|endpoint| endpoint.binaries = binaries.clone());
        }
        Ok(())
    }
}
