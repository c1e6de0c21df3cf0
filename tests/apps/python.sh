#!/usr/bin/env bash
# Threads, child processes, multiprocessing and mapped files.
# shellcheck source=tests/apps/harness.bash
source "$(dirname "$0")/harness.bash"

check threads <<'EOF'
python3 - <<'PYTHON'
import asyncio, concurrent.futures, hashlib, threading

total, lock = 0, threading.Lock()
def add(amount):
    global total
    for _ in range(1000):
        with lock:
            total += amount
    return hashlib.sha256(bytes(1 << 20)).hexdigest()[:8]
with concurrent.futures.ThreadPoolExecutor(8) as pool:
    print(set(pool.map(add, range(16))), total)

async def main():
    print(await asyncio.gather(asyncio.sleep(0.01, "timer"), asyncio.to_thread(str, "thread")))
asyncio.run(main())
PYTHON
--- prints
{'30e14955'} 120000
['timer', 'thread']
EOF

check subprocess <<'EOF'
python3 - <<'PYTHON'
import subprocess

print(len(subprocess.run(["cat"], input=bytes(1 << 20), capture_output=True).stdout))
print(subprocess.run("exit 3", shell=True).returncode)
print(subprocess.check_output(["pwd"], cwd="/usr", start_new_session=True))
child = subprocess.Popen(["sleep", "100"])
try:
    child.wait(0.05)
except subprocess.TimeoutExpired:
    child.terminate()
    print(child.wait())
try:
    subprocess.run(["no-such-program"])
except OSError as error:
    print(error.strerror)
PYTHON
--- prints
1048576
3
b'/usr\n'
-15
No such file or directory
EOF

cat >pool.py <<'EOF'
import multiprocessing, sys
from multiprocessing import shared_memory

def square(number):
    return number * number

def count(counter, name, queue):
    for _ in range(500):
        with counter.get_lock():
            counter.value += 1
    memory = shared_memory.SharedMemory(name)
    memory.buf[:6] = b"shared"
    queue.put("done")

if __name__ == "__main__":
    context = multiprocessing.get_context(sys.argv[1])
    with context.Pool(3) as pool:
        squares = sum(pool.map(square, range(100)))
    counter, queue = context.Value("i"), context.Queue()
    memory = shared_memory.SharedMemory(create=True, size=6)
    workers = [context.Process(target=count, args=(counter, memory.name, queue)) for _ in range(3)]
    for worker in workers:
        worker.start()
    messages = {queue.get(timeout=120) for _ in workers}
    for worker in workers:
        worker.join()
    print(sys.argv[1], squares, counter.value, bytes(memory.buf), messages)
    memory.unlink()
EOF

check multiprocessing <<'EOF'
for method in fork spawn forkserver; do python3 pool.py "$method"; done
--- prints
fork 328350 1500 b'shared' {'done'}
spawn 328350 1500 b'shared' {'done'}
forkserver 328350 1500 b'shared' {'done'}
EOF

echo -n "old text" >mapped

check "mappings agree with reads and writes" <<'EOF'
python3 - <<'PYTHON'
import mmap, os

view = mmap.mmap(os.open("mapped", os.O_RDONLY), 0, prot=mmap.PROT_READ)
file = os.open("mapped", os.O_RDWR)
print(view[:])
os.pwrite(file, b"new", 0)
print(view[:])
mmap.mmap(file, 0)[4:] = b"data"
print(view[:], os.pread(file, 100, 0))
os.ftruncate(file, 5)
os.ftruncate(file, 1 << 20)
print(view[:])
PYTHON
--- prints
b'old text'
b'new text'
b'new data' b'new data'
b'new d\x00\x00\x00'
EOF
