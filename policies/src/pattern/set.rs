//! Many patterns matched in one pass, so that the cost follows the text and not their number.

use std::collections::{HashMap, HashSet};
use std::fmt;
use std::panic::{RefUnwindSafe, UnwindSafe};

use regex_automata::Anchored;
use regex_automata::hybrid::LazyStateID;
use regex_automata::hybrid::dfa::{Cache, Config, DFA};
use regex_automata::nfa::thompson::{Compiler, NFA, WhichCaptures};
use regex_automata::util::pool::Pool;
use regex_automata::util::start;
use regex_syntax::hir::Hir;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::Pattern;

/// The most that one thread remembers of one set's automaton. It is filled only as texts need it.
const CACHE_BYTES: usize = 32 << 20;

type NewCache = Box<dyn Fn() -> Cache + Send + Sync + UnwindSafe + RefUnwindSafe>;

/// Places in a list. As many as a request usually meets need no allocation.
pub(crate) type Items = SmallVec<[usize; 8]>;

/// Finds the items that a text could concern. It may name too many and never too few: the caller tests each.
#[derive(Default)]
pub(crate) struct PatternSet {
    literals: FxHashMap<String, Vec<usize>>,
    /// For each of the automaton's patterns, the items that have it.
    globs: Vec<Vec<usize>>,
    automaton: Option<Box<(DFA, Pool<Cache, NewCache>)>>,
}

impl PatternSet {
    pub(crate) fn new<'a>(patterns: impl IntoIterator<Item = (usize, &'a Pattern)>) -> Self {
        let mut set = PatternSet::default();
        let mut numbers = HashMap::new();
        let mut hirs = Vec::new();
        for (item, pattern) in patterns {
            if let Some(literal) = pattern.as_literal() {
                set.literals.entry(literal.into()).or_default().push(item);
                continue;
            }
            let number = *numbers.entry(&pattern.regex).or_insert_with(|| {
                hirs.push(pattern.hir());
                set.globs.push(Vec::new());
                hirs.len() - 1
            });
            set.globs[number].push(item);
        }
        // An automaton for a few patterns would cost more memory than testing each costs time.
        if hirs.len() > 4 {
            set.automaton = lazy_dfa(&hirs, DFA::config().cache_capacity(CACHE_BYTES)).map(|dfa| {
                let model = dfa.clone();
                Box::new((dfa, Pool::new(Box::new(move || model.create_cache()) as NewCache)))
            });
        }
        set
    }

    /// Appends the items, in no order and perhaps more than once.
    pub(crate) fn find(&self, text: &str, items: &mut Items) {
        items.extend_from_slice(self.literals.get(text).map_or(&[], Vec::as_slice));
        if self.search(text, items).is_none() {
            self.globs.iter().for_each(|glob| items.extend_from_slice(glob));
        }
    }

    fn search(&self, text: &str, items: &mut Items) -> Option<()> {
        let (dfa, caches) = self.automaton.as_deref()?;
        let cache = &mut *caches.get();
        let mut state = start_state(dfa, cache)?;
        for byte in text.bytes() {
            state = dfa.next_state(cache, state, byte).ok()?;
            if state.is_dead() {
                return Some(());
            }
        }
        state = dfa.next_eoi_state(cache, state).ok()?;
        if state.is_match() {
            for index in 0..dfa.match_len(cache, state) {
                items.extend_from_slice(&self.globs[dfa.match_pattern(cache, state, index).as_usize()]);
            }
        }
        Some(())
    }
}

impl fmt::Debug for PatternSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PatternSet").finish_non_exhaustive()
    }
}

/// Walks the two automata side by side, looking for a string that both accept.
pub(super) fn overlap(a: &Pattern, b: &Pattern) -> Option<bool> {
    const MAX_PAIRS: usize = 10_000;
    // Clearing a cache would rename the states that the walk remembers, so a full one ends it.
    let build =
        |pattern: &Pattern| lazy_dfa(&[pattern.hir()], DFA::config().minimum_cache_clear_count(Some(0)));
    let (a, b) = (build(a)?, build(b)?);
    let (cache_a, cache_b) = (&mut a.create_cache(), &mut b.create_cache());
    let mut pending = vec![(start_state(&a, cache_a)?, start_state(&b, cache_b)?)];
    let mut seen = HashSet::new();
    while let Some((in_a, in_b)) = pending.pop() {
        if a.next_eoi_state(cache_a, in_a).ok()?.is_match()
            && b.next_eoi_state(cache_b, in_b).ok()?.is_match()
        {
            return Some(true);
        }
        for byte in 0..=u8::MAX {
            let next = (a.next_state(cache_a, in_a, byte).ok()?, b.next_state(cache_b, in_b, byte).ok()?);
            if !next.0.is_dead() && !next.1.is_dead() && seen.insert(next) {
                pending.push(next);
            }
        }
        if seen.len() > MAX_PAIRS {
            return None;
        }
    }
    Some(false)
}

fn lazy_dfa(hirs: &[Hir], config: Config) -> Option<DFA> {
    let nfa_config = NFA::config().utf8(false).which_captures(WhichCaptures::None);
    let nfa = Compiler::new().configure(nfa_config).build_many_from_hir(hirs).ok()?;
    let config = config.match_kind(regex_automata::MatchKind::All).skip_cache_capacity_check(true);
    DFA::builder().configure(config).build_from_nfa(nfa).ok()
}

fn start_state(dfa: &DFA, cache: &mut Cache) -> Option<LazyStateID> {
    dfa.start_state(cache, &start::Config::new().anchored(Anchored::Yes)).ok()
}
