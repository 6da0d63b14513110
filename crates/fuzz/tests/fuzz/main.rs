use fuzz::{TARGETS, Target};

/// A few seconds in all, without optimisation.
const SEEDS: u64 = 300;

#[test]
fn every_sample_is_accepted() {
    let refused = |target: &'static Target| {
        let samples = target.samples().into_iter().enumerate();
        samples.filter(|(_, sample)| target.check(sample) != Ok(true)).map(|(position, _)| (target.name, position))
    };
    assert_eq!(Vec::from_iter(TARGETS.iter().flat_map(refused)), []);
}

#[test]
fn no_changed_sample_makes_a_parser_panic_or_break_a_promise() {
    for target in &TARGETS {
        let (name, input_of) = (target.name, target.inputs());
        let is_accepted = |seed: &u64| {
            let replay = |broken| panic!("{broken}\nSee it with: cargo xtask fuzz {name} --seeds {seed} --show");
            target.check(&input_of(*seed)).unwrap_or_else(replay)
        };
        let accepted = target.on_own_stack(|| (0..SEEDS).filter(is_accepted).count() as u64);
        // The seeds prove little unless they fall on both sides.
        assert!(0 < accepted && accepted < SEEDS, "{name} accepts {accepted} of {SEEDS}");
    }
}

#[test]
fn the_same_seed_gives_the_same_input() {
    for target in &TARGETS {
        let inputs = || (0..20).map(target.inputs()).collect::<Vec<_>>();
        assert!(inputs() == inputs(), "{}", target.name);
    }
}

fn target(name: &str) -> &'static Target {
    TARGETS.iter().find(|target| target.name == name).unwrap()
}

#[test]
fn a_shard_bears_any_count_or_position_that_is_far_too_low_or_too_high() {
    const LARGEST: [u8; 10] = [0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 1];
    // After its version, a record has its numbers before any message.
    const NUMBER_BYTES: usize = 40;
    for sample in target("shard").samples() {
        for at in 1..sample[1].len().min(NUMBER_BYTES) {
            let end = sample[1][at..].iter().position(|byte| *byte < 0x80).map_or(at, |last| at + last);
            for number in [&[0], &[1], &LARGEST[..]] {
                let mut input = sample.clone();
                input[1].splice(at..=end, number.iter().copied());
                assert_eq!(target("shard").check(&input).err(), None, "{input:?}");
            }
        }
    }
}

#[test]
fn a_page_that_ends_within_an_entry_is_refused() {
    let mut input = target("page").samples().remove(0);
    input[0].push(0);
    assert_eq!(target("page").check(&input), Ok(false));
}
