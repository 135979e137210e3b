# Each customer let in pays a fee, and each one waiting costs goodwill. When should the door shut?
name: Queue admission
criterion: average
params: {room: 15, arrive: 0.3, serve: 0.4, fee: 12, waiting: 1}
variables: {length: 0..room}
decisions: {door: [open, shut]}
allowed: length < room or door == shut
events:
  arrival: {rate: arrive * (door == open), next: {length: length + 1}, reward: fee}
  departure: {rate: serve * (length > 0), next: {length: length - 1}}
reward_rate: -waiting * length
start: {length: 0}
expect:
  gain: 354/185     # with the door shut at 2, time is spent at lengths 0, 1 and 2 as 16 : 12 : 9
  policy: {length=1: door=open, length=2: door=shut}
