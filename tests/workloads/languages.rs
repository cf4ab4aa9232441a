// Fills maps in several threads.
use std::collections::BTreeMap;

fn main() {
    let threads: Vec<_> = (0..3u64)
        .map(|seed| {
            std::thread::spawn(move || {
                let mut map = BTreeMap::new();
                for i in 0..700_000u64 {
                    map.insert(format!("{}", (i * 7919 + seed) % 50_000), i);
                }
                map.len()
            })
        })
        .collect();
    for thread in threads {
        assert_eq!(thread.join().unwrap(), 50_000);
    }
}
