//! A cache that one principal can't flush for the others.

use std::borrow::Borrow;
use std::collections::HashMap;
use std::hash::Hash;
use std::time::Duration;

use hashlink::LinkedHashMap;
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::caller::Principal;

/// Entries by owner, each of which lasts a fixed time from its last use.
///
/// When the cache is full, the owner who holds the most loses their least recently used entry.
/// The newest entry always stays, since its id has just been promised to someone. Rather than evict
/// those who hold less, that one entry may exceed the capacity.
pub struct FairCache<K, V> {
    shelves: Mutex<Shelves<K, V>>,
    capacity: usize,
    lifetime: Duration,
}

struct Shelves<K, V> {
    by_owner: HashMap<Principal, Shelf<K, V>>,
    weight: usize,
}

/// One owner's entries, least recently used first.
struct Shelf<K, V> {
    entries: LinkedHashMap<K, Entry<V>>,
    weight: usize,
}

struct Entry<V> {
    value: V,
    weight: usize,
    used: Instant,
}

impl<K: Clone + Eq + Hash, V: Clone> FairCache<K, V> {
    pub fn new(capacity: usize, lifetime: Duration) -> Self {
        Self {
            shelves: Mutex::new(Shelves { by_owner: HashMap::new(), weight: 0 }),
            capacity,
            lifetime,
        }
    }

    pub fn get<Q: Eq + Hash + ?Sized>(&self, owner: &Principal, key: &Q) -> Option<V>
    where
        K: Borrow<Q>,
    {
        self.shelves.lock().touch(owner, key, self.lifetime)
    }

    pub fn get_or_insert(
        &self,
        owner: &Principal,
        key: K,
        weight: usize,
        make: impl FnOnce() -> V,
    ) -> V {
        let mut shelves = self.shelves.lock();
        if let Some(value) = shelves.touch(owner, &key, self.lifetime) {
            return value;
        }
        shelves.remove(owner, &key);
        while shelves.weight + weight > self.capacity
            && let Some((heaviest, oldest)) = shelves.next_to_go(owner, weight, self.capacity)
        {
            shelves.remove(&heaviest, &oldest);
        }
        let value = make();
        shelves.weight += weight;
        let shelf = shelves
            .by_owner
            .entry(owner.clone())
            .or_insert_with(|| Shelf { entries: LinkedHashMap::new(), weight: 0 });
        shelf.weight += weight;
        shelf.entries.insert(key, Entry { value: value.clone(), weight, used: Instant::now() });
        value
    }

    pub fn remove<Q: Eq + Hash + ?Sized>(&self, owner: &Principal, key: &Q) -> Option<V>
    where
        K: Borrow<Q>,
    {
        self.shelves.lock().remove(owner, key)
    }

    /// Frees the entries that have expired.
    pub fn sweep(&self) {
        let mut shelves = self.shelves.lock();
        let expired = shelves.by_owner.iter().flat_map(|(owner, shelf)| {
            let expired =
                shelf.entries.iter().take_while(|(_, entry)| entry.used.elapsed() >= self.lifetime);
            expired.map(|(key, _)| (owner.clone(), key.clone()))
        });
        for (owner, key) in expired.collect::<Vec<_>>() {
            shelves.remove(&owner, &key);
        }
    }
}

impl<K: Clone + Eq + Hash, V: Clone> Shelves<K, V> {
    fn touch<Q: Eq + Hash + ?Sized>(
        &mut self,
        owner: &Principal,
        key: &Q,
        lifetime: Duration,
    ) -> Option<V>
    where
        K: Borrow<Q>,
    {
        let entries = &mut self.by_owner.get_mut(owner)?.entries;
        let now = Instant::now();
        entries.get(key).filter(|entry| now - entry.used < lifetime)?;
        let entry = entries.to_back(key)?;
        entry.used = now;
        Some(entry.value.clone())
    }

    fn remove<Q: Eq + Hash + ?Sized>(&mut self, owner: &Principal, key: &Q) -> Option<V>
    where
        K: Borrow<Q>,
    {
        let shelf = self.by_owner.get_mut(owner)?;
        let entry = shelf.entries.remove(key)?;
        shelf.weight -= entry.weight;
        self.weight -= entry.weight;
        if shelf.entries.is_empty() {
            self.by_owner.remove(owner);
        }
        Some(entry.value)
    }

    /// Returns the oldest entry of whoever would hold the most once `adder` has added `weight`.
    fn next_to_go(
        &self,
        adder: &Principal,
        weight: usize,
        capacity: usize,
    ) -> Option<(Principal, K)> {
        let held = |owner: &Principal, shelf: &Shelf<K, V>| {
            shelf.weight + if owner == adder { weight } else { 0 }
        };
        let (owner, shelf) =
            self.by_owner.iter().max_by_key(|(owner, shelf)| held(owner, shelf))?;
        let adder_alone_is_heaviest = held(owner, shelf) < weight;
        if adder_alone_is_heaviest && self.weight <= capacity {
            return None;
        }
        Some((owner.clone(), shelf.entries.front()?.0.clone()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOUR: Duration = Duration::from_secs(3600);

    #[tokio::test]
    async fn whoever_holds_the_most_pays_for_new_entries() {
        let (cache, modest, greedy) =
            (FairCache::new(100, HOUR), Principal::new("a"), Principal::new("b"));
        cache.get_or_insert(&modest, 0, 20, || ());
        for key in 1..=50 {
            cache.get_or_insert(&greedy, key, 20, || ());
        }
        assert!(cache.get(&modest, &0).is_some());
        let kept: Vec<_> = (0..=50).filter(|key| cache.get(&greedy, key).is_some()).collect();
        assert_eq!(kept, [47, 48, 49, 50]);
    }

    #[tokio::test]
    async fn one_huge_entry_overshoots_once_and_flushes_no_one() {
        let (cache, modest) = (FairCache::new(100, HOUR), Principal::new("modest"));
        cache.get_or_insert(&modest, 0, 10, || ());
        for weight in 120..130 {
            cache.get_or_insert(&Principal::new(weight.to_string()), 0, weight, || ());
            assert_eq!(cache.shelves.lock().weight, 10 + weight);
        }
        assert!(cache.get(&modest, &0).is_some());
    }

    #[tokio::test(start_paused = true)]
    async fn an_entry_lasts_from_its_last_use() {
        let (cache, owner) = (FairCache::new(100, HOUR), Principal::new("a"));
        cache.get_or_insert(&owner, "used", 1, || ());
        cache.get_or_insert(&owner, "idle", 1, || ());
        for _ in 0..2 {
            tokio::time::advance(HOUR * 3 / 4).await;
            assert!(cache.get(&owner, "used").is_some());
        }
        assert!(cache.get(&owner, "idle").is_none());
        cache.sweep();
        assert_eq!(cache.shelves.lock().weight, 1);
    }
}
