## Moves the generator's counter on by `count * blocks_each`.
const uint4 counter = ${fn.philox.advanced()}(${lib["random/draws"].counter_of("before")}, (ulong)count * blocks_each);
${lib.memory.store("uint", Lanes(4), "generator", "counter")}
