//! HMAC-SHA256 of four messages at once. WebAssembly has no SHA instructions, but it has 128-bit vectors.

use std::array::from_fn;

use sha2::{Digest, Sha256};

use super::lanes::Lanes;

const BLOCK: usize = 64;

/// FIPS 180-4 defines both tables: the fractional parts of the square and cube roots of the first primes.
const INITIAL: [u32; 8] = root_fractions(2);
const ROUND_CONSTANTS: [u32; 64] = root_fractions(3);

const fn root_fractions<const N: usize>(degree: u32) -> [u32; N] {
    let mut fractions = [0; N];
    let (mut found, mut candidate) = (0, 2u128);
    while found < N {
        let mut divisor = 2;
        while candidate % divisor != 0 {
            divisor += 1;
        }
        if divisor == candidate {
            let (mut root, mut bit) = (0u128, 1 << 36);
            while bit > 0 {
                if (root | bit).pow(degree) <= candidate << (32 * degree) {
                    root |= bit;
                }
                bit >>= 1;
            }
            fractions[found] = root as u32;
            found += 1;
        }
        candidate += 1;
    }
    fractions
}

type State = [Lanes; 8];

/// A key, as the two hash states that every message starts from.
pub struct Key {
    inner: State,
    outer: State,
}

impl Key {
    pub fn new(key: &[u8]) -> Self {
        let digest = Sha256::digest(key);
        let key = if key.len() > BLOCK { &digest[..] } else { key };
        let padded = |pad: u8| {
            let block: [u8; BLOCK] = from_fn(|index| key.get(index).unwrap_or(&0) ^ pad);
            compress(&INITIAL.map(Lanes::splat), Lanes::from_blocks(&[block; 4]))
        };
        Self { inner: padded(0x36), outer: padded(0x5C) }
    }

    pub fn sign(&self, messages: [&[u8]; 4]) -> [[u8; 32]; 4] {
        let block_counts = messages.map(|message| (message.len() + 9).div_ceil(BLOCK));
        let mut state = self.inner;
        for index in 0..block_counts.into_iter().fold(0, usize::max) {
            let mut blocks = [[0; BLOCK]; 4];
            for lane in 0..4 {
                fill_block(&mut blocks[lane], messages[lane], index, block_counts[lane]);
            }
            let next = compress(&state, Lanes::from_blocks(&blocks));
            let running = Lanes::new(block_counts.map(|count| if index < count { u32::MAX } else { 0 }));
            state = from_fn(|word| running.select(next[word], state[word]));
        }
        let mut words = [Lanes::splat(0); 16];
        words[..8].copy_from_slice(&state);
        words[8] = Lanes::splat(0x8000_0000);
        words[15] = Lanes::splat(8 * (BLOCK as u32 + 32));
        Lanes::to_digests(&compress(&self.outer, words))
    }
}

/// Writes block `index` of the padded message, which follows one block of key.
#[inline(always)]
fn fill_block(block: &mut [u8; BLOCK], message: &[u8], index: usize, count: usize) {
    if let Some(rest) = message.get(index * BLOCK..) {
        let taken = rest.len().min(BLOCK);
        block[..taken].copy_from_slice(&rest[..taken]);
        if let Some(end) = block.get_mut(taken) {
            *end = 0x80;
        }
    }
    if index + 1 == count {
        block[BLOCK - 8..].copy_from_slice(&(8 * (BLOCK + message.len()) as u64).to_be_bytes());
    }
}

fn compress(state: &State, mut words: [Lanes; 16]) -> State {
    let mut working = *state;
    // Unrolled by hand, so that every index is a constant and the arrays live in registers.
    macro_rules! rounds {
        ($($sixteen:literal)*) => { $(rounds!(@ $sixteen: 0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15);)* };
        (@ $sixteen:literal: $($step:literal)*) => { $(round::<{ 16 * $sixteen + $step }>(&mut working, &mut words);)* };
    }
    rounds!(0 1 2 3);
    from_fn(|word| state[word] + working[word])
}

#[inline(always)]
fn round<const INDEX: usize>(working: &mut State, words: &mut [Lanes; 16]) {
    if INDEX >= 16 {
        let (early, late) = (words[(INDEX + 1) % 16], words[(INDEX + 14) % 16]);
        let early = early.rotate(7) ^ early.rotate(18) ^ early.shift(3);
        let late = late.rotate(17) ^ late.rotate(19) ^ late.shift(10);
        words[INDEX % 16] = words[INDEX % 16] + early + words[(INDEX + 9) % 16] + late;
    }
    let [a, b, c, d, e, f, g, h] = *working;
    let input = h + (words[INDEX % 16] + Lanes::splat(ROUND_CONSTANTS[INDEX]));
    let first = input + e.select(f, g) + (e.rotate(6) ^ e.rotate(11) ^ e.rotate(25));
    let second = (a.rotate(2) ^ a.rotate(13) ^ a.rotate(22)) + (a ^ b).select(c, b);
    *working = [first + second, a, b, c, d + first, e, f, g];
}
