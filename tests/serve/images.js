// --image, in cordon do and cordon serve.
const assert = require('node:assert/strict');
const { execFileSync } = require('node:child_process');
const { createHash } = require('node:crypto');
const fs = require('node:fs');
const { test } = require('node:test');
const { Sandbox } = require('@e2b/code-interpreter');
const { CORDON, HOME, cordon, output, ownServer, scratch } = require('./harness');

const shell = (script, cwd) => execFileSync('sh', ['-ec', script], { cwd, maxBuffer: 1e8 });
// The archive of what a script makes.
const layer = (script, options = '') => shell(`${script}\ntar -c ${options} .`, scratch());
const cached = () => fs.readdirSync(`${HOME}/.cache/cordon/images`);

const BASE = layer(
  `mkdir -p bin etc app/old app/emptied locked; cp /bin/busybox bin; for name in sh cat ls id stat; do ln -s busybox bin/$name; done
  printf '#!/bin/sh\\nexec sh "$@"\\n' >bin/bash; chmod +x bin/bash
  printf 'root:x:0:0::/root:/bin/sh\\napp:x:50:50::/app:/bin/sh\\n' >etc/passwd
  echo one >app/version; touch locked/file; chmod 0 locked/file; chmod 555 locked
  touch app/old/file app/emptied/file app/kept app/replaced`,
  '--gzip --ignore-failed-read',
);
const UPDATE = layer('mkdir -p app/emptied app/replaced; echo two >app/version; touch app/.wh.old app/emptied/.wh..wh..opq app/emptied/new');
const CONFIG = JSON.stringify({ os: 'linux', architecture: 'amd64', config: { Env: ['PATH=/bin', 'FROM=image'], WorkingDir: '/app', User: 'app' } });
const SURVEY = 'cd /app; cat version; echo * emptied/*; stat -c %F replaced; echo $FROM';
const SURVEYED = 'two\nemptied kept replaced version emptied/new\ndirectory\nimage';

function ociLayout(layers = [BASE, UPDATE], config = CONFIG) {
  const top = scratch();
  fs.mkdirSync(`${top}/blobs/sha256`, { recursive: true });
  const blob = (bytes, type) => {
    const hash = createHash('sha256').update(bytes).digest('hex');
    fs.writeFileSync(`${top}/blobs/sha256/${hash}`, bytes);
    return { mediaType: `application/vnd.oci.image.${type}`, digest: `sha256:${hash}`, size: bytes.length };
  };
  const manifest = { schemaVersion: 2, config: blob(config, 'config.v1+json'), layers: layers.map((bytes) => blob(bytes, 'layer.v1.tar')) };
  fs.writeFileSync(`${top}/index.json`, JSON.stringify({ schemaVersion: 2, manifests: [blob(JSON.stringify(manifest), 'manifest.v1+json')] }));
  fs.writeFileSync(`${top}/oci-layout`, '{"imageLayoutVersion": "1.0.0"}');
  return top;
}

// As Docker wrote them until version 25.
function dockerArchive() {
  const top = scratch();
  const names = ['base/layer.tar', 'update/layer.tar'];
  shell('mkdir base update', top);
  [BASE, UPDATE].forEach((bytes, index) => fs.writeFileSync(`${top}/${names[index]}`, bytes));
  fs.writeFileSync(`${top}/config.json`, CONFIG);
  fs.writeFileSync(`${top}/manifest.json`, JSON.stringify([{ Config: 'config.json', Layers: names }]));
  return packed(top);
}

function packed(directory) {
  shell(`tar -cf ${directory}.tar *`, directory);
  return `${directory}.tar`;
}

const inside = (image, script, ...options) => cordon(['do', '--image', image, ...options, 'sh', '-c', script]);

test('each form gives the root, variables, directory and user', () => {
  for (const image of [ociLayout(), packed(ociLayout()), dockerArchive()]) {
    const { stdout, stderr } = inside(image, `pwd; id -u; ${SURVEY}`);
    assert.equal(stdout, `/app\n50\n${SURVEYED}\n`, stderr);
  }
  assert.equal(inside(ociLayout(), 'pwd; id -u; echo $FROM', '-u', 'root', '-w', '/etc', '-e', 'FROM=me').stdout, '/etc\n0\nme\n');
});

test('it is unpacked once, and no sandbox changes it', () => {
  const image = ociLayout();
  assert.equal(inside(image, 'echo three >version', '-u', 'root').status, 0);
  const before = cached();
  fs.rmSync(`${image}/blobs`, { recursive: true });
  assert.equal(inside(image, 'cat version').stdout, 'two\n');
  assert.deepEqual(cached(), before);
});

test('root keeps its owners, and for anyone else all is its user\'s', { skip: process.getuid() !== 0 }, () => {
  const image = ociLayout([BASE, layer('mkdir -m 555 locked; touch locked/more; chown 7:8 locked/more')]);
  const survey = 'stat -c %u:%g /locked/more /bin/busybox; ls /locked';
  assert.equal(inside(image, survey).stdout, '7:8\n0:0\nfile\nmore\n');

  const home = fs.mkdtempSync('/tmp/cordon-test.');
  shell(`cp -r ${image} image; cp ${CORDON} .; chown -R 4000 .`, home);
  const options = { uid: 4000, gid: 4000, cwd: home, env: { HOME: home }, encoding: 'utf8' };
  const run = (...words) => execFileSync('./cordon', ['do', '--image', 'image', ...words], options);
  try {
    assert.equal(run('sh', '-c', `${survey}; echo >version; cat /locked/more`), '50:50\n50:50\nfile\nmore\n');
    assert.equal(run('-u', 'root', 'sh', '-c', `${survey}; cat /locked/file`), '0:0\n0:0\nfile\nmore\n');
  } finally {
    fs.rmSync(home, { recursive: true });
  }
});

test('a server makes sandboxes of it', async (t) => {
  const server = await ownServer(t, { args: ['--image', dockerArchive()], config: `[templates.other]\nimage = "${ociLayout([BASE])}"` });
  const box = await Sandbox.create(server.options);
  assert.equal(await output(box, `id -un; pwd; ${SURVEY}`), `user\n/home/user\n${SURVEYED}`);
  assert.equal(await (await Sandbox.create('other', server.options)).files.read('/app/version'), 'one\n');
  assert.match((await box.runCode('1')).error.value, /cannot run python3/);
});

test('an archive cannot write or remove anything outside', () => {
  const outside = scratch();
  fs.writeFileSync(`${outside}/file`, 'as it was');
  const link = layer(`ln -s ${outside} door`);
  const attempts = [
    [link, layer('mkdir door; echo changed >door/file; touch door/new')],
    [link, layer('mkdir door; touch door/.wh.file door/.wh..wh..opq')],
    [layer(`ln -s ${outside} a; mkdir b; echo changed >b/file`, '--sort=name --transform s,^./b/,./a/,')],
    [layer('echo changed >file', `-P --transform s,^./file,${'../'.repeat(12)}${outside}/file,`)],
    [layer('touch .wh... .wh.. .wh.')],
  ];
  const bystanders = (inside(ociLayout(), 'true'), cached());
  for (const layers of attempts) {
    const { status } = inside(ociLayout([BASE, ...layers]), 'true');
    assert.ok(status === 0 || status === 125);
    assert.equal(shell('ls -A; cat file', outside).toString(), 'file\nas it was');
  }
  assert.deepEqual(bystanders.filter((name) => !cached().includes(name)), []);
});

test('what is no image is refused, and leaves nothing in the cache', () => {
  const damaged = ociLayout();
  fs.appendFileSync(`${damaged}/blobs/sha256/${createHash('sha256').update(UPDATE).digest('hex')}`, 'more');
  const mistakes = [
    ['debian:12', /cannot find it/],
    [scratch(), /index.json|manifest.json/],
    ['/etc/passwd', /cannot unpack it/],
    [damaged, /is damaged/],
    [ociLayout([BASE.subarray(0, 9000)]), /cannot unpack its blobs/],
    [ociLayout([BASE], CONFIG.replace('amd64', 'arm64')), /arm64|amd64/],
  ];
  const before = (inside(ociLayout(), 'true'), cached());
  for (const [image, message] of mistakes) {
    const { status, stderr } = inside(image, 'true');
    assert.equal(status, 125, image);
    assert.match(stderr, message);
  }
  assert.deepEqual(cached(), before);
  assert.match(inside(ociLayout(), 'true', '--rootfs', '/').stderr, /choose one/);
});
