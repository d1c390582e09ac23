def stamp_ns(message):
    return message.header.stamp.sec * 10**9 + message.header.stamp.nanosec
